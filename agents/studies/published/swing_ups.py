"""FastPPO's recipes against their targets: solved from hanging, recovering from anywhere, and in time."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.evaluation.scoring import evaluate
from agents.recipes.catalogue import RECIPES
from agents.studies.measures import (
    FIVE_SEEDS,
    TEN_SEEDS,
    Claim,
    each,
    ends_solved,
    median_interval,
    seconds,
    share_interval,
    target_met,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study

RECOVERY_STARTS = 1000
RANDOMISED = "cart-double, randomised"
_WITHIN_A_FIFTH = {"cart_mass": (0.8, 1.2), "link_masses": (0.08, 0.12), "link_lengths": (0.6, 0.9)}


class Target(NamedTuple):
    recovers: float  # in this share of the starts
    seconds: float
    seeds: float  # the share that must meet both, and end solved


TARGETS = {
    "cart-pole": Target(0.95, 5, 0.9),
    "furuta": Target(0.95, 5, 0.9),
    "cart-double": Target(0.95, 15, 0.9),
    "coupled-triple": Target(0.95, 30, 0.9),
    "cart-triple": Target(0.95, 60, 0.9),
    "cart-quadruple": Target(0.9, 120, 0.8),
    "cart-triple-transitions": Target(0.0, 360, 0.8),  # solved means all 56
    RANDOMISED: Target(0.9, 60, 0.8),
}


def recovery(agent: Any) -> dict[str, np.ndarray]:
    """Whether the last policy recovers from each start. Constants that were random are drawn afresh."""
    batch = agent.get_env().unwrapped.batch
    result = evaluate(
        agent, batch.spec.id, RECOVERY_STARTS, starts="anywhere", randomize=dict(batch.randomize)
    )
    return {"recovered": np.asarray(result.successes)}


def _recovered(record: Record) -> float:
    return 0.0 if record.error else float(record.arrays["recovered"].mean())


def _claim(label: str, runs: list[Record]) -> Claim:
    target, shares, times = TARGETS[label], each(_recovered, runs), each(seconds, runs)
    met = (each(ends_solved, runs) > 0) & (shares >= target.recovers) & (times <= target.seconds)
    recovers = f" and recovers in {target.recovers:.0%}" if target.recovers else ""
    return Claim(
        f"{label} is solved{recovers} within {target.seconds} s, in {target.seeds:.0%} of the seeds",
        f"{share_interval(met)}; recovers in {np.median(shares):.1%}, at worst {shares.min():.1%}; "
        f"{median_interval(times)} s",
        target_met(met.mean() >= target.seeds),
    )


def _analyse(records: Records, _folder: Path) -> list[Claim]:
    return [_claim(label, runs) for label, runs in records.items()]


_RANDOMISED = RECIPES["cart-double"].replace(
    env_kwargs={"randomize": _WITHIN_A_FIFTH | {"action_delay": (0, 1)}}, total_timesteps=6_000_000
)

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
        {name: RECIPES[name] for name in ("cart-triple-transitions", "cart-quadruple")}
        | {RANDOMISED: _RANDOMISED},
        FIVE_SEEDS,
        "Four links, the 56 transitions of three, and a cart double whose constants are not known",
        _analyse,
        recovery,
    ),
]
