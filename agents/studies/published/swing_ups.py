"""FastPPO's recipes: whether they swing up from hanging, recover from anywhere, and how long they train."""

from pathlib import Path
from typing import Any

import numpy as np

from agents.evaluation.scoring import evaluate
from agents.recipes.catalogue import RECIPES
from agents.studies.measures import FIVE_SEEDS, TEN_SEEDS, Measurement, each, median_interval, seconds
from agents.studies.records import Record, Records
from agents.studies.study import Study

RECOVERY_STARTS = 1000


def recovery(agent: Any) -> dict[str, np.ndarray]:
    """Whether the last policy recovers from each start. Constants that were random are drawn afresh."""
    batch = agent.get_env().unwrapped.batch
    result = evaluate(
        agent, batch.spec.id, RECOVERY_STARTS, starts="anywhere", randomize=dict(batch.randomize)
    )
    return {"recovered": np.asarray(result.successes)}


def _share_recovered(record: Record) -> float:
    return 0.0 if record.error else float(record.arrays["recovered"].mean())


def _analyse(records: Records, _folder: Path) -> list[Measurement]:
    rows = []
    for label, runs in records.items():
        shares = each(_share_recovered, runs)
        recovered = f"{np.median(shares):.1%}; the worst seed: {shares.min():.1%}"
        rows.append(Measurement(f"{label}: recovers from starts anywhere", recovered))
        rows.append(Measurement(f"{label}: CPU seconds of training", median_interval(each(seconds, runs))))
    return rows


# Masses and lengths within a fifth of the cart double's, and a delay of up to one step.
_UNKNOWN_CONSTANTS = {
    "cart_mass": (0.8, 1.2),
    "link_masses": (0.08, 0.12),
    "link_lengths": (0.6, 0.9),
    "action_delay": (0, 1),
}

STUDIES = [
    Study(
        "swing-ups",
        {
            name: RECIPES[name]
            for name in ("cart-pole", "furuta", "cart-double", "coupled-triple", "cart-triple")
        },
        TEN_SEEDS,
        "Model-free swing-ups from any state",
        _analyse,
        recovery,
    ),
    Study(
        "hard-swing-ups",
        {
            "cart-triple-transitions": RECIPES["cart-triple-transitions"],
            "cart-quadruple": RECIPES["cart-quadruple"],
            "cart-double, randomised": RECIPES["cart-double"].replace(
                env_kwargs={"randomize": _UNKNOWN_CONSTANTS}, total_timesteps=6_000_000
            ),
        },
        FIVE_SEEDS,
        "Four links, the 56 transitions of three, and a cart double whose constants are not known",
        _analyse,
        recovery,
    ),
]
