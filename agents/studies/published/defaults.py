"""Studies of our own agents: the defaults, paper 1's open questions, other tasks, and the chains."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from agents.autoencoder.state_buffer import SELECTIONS
from agents.recipes.catalogue import RECIPES
from agents.studies.measures import (
    FIVE_SEEDS,
    TEN_SEEDS,
    Claim,
    each,
    first_solved,
    greedy_return,
    median_interval,
    share_interval,
    target_met,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study

_NGNET, _AE = RECIPES["ngnet"], RECIPES["ae"]


def _nine_in_ten(target: str, flags: Iterable[bool], beside: str = "") -> Claim:
    flags = list(flags)
    return Claim(
        f"{target}, in 9 seeds of 10", share_interval(flags) + beside, target_met(np.mean(flags) >= 0.9)
    )


def _stays_solved(record: Record) -> bool:
    later = record.evaluations["solved"][record.evaluations["episode"] >= 1000]
    return not record.error and len(later) > 0 and bool(later.all())


def _analyse_defaults(records: Records, _folder: Path) -> list[Claim]:
    ngnet, ae = (each(lambda run: greedy_return(run, 1000), records[name]) for name in ("ngnet", "ae"))
    return [
        _nine_in_ten("ngnet is solved by episode 500", each(first_solved, records["ngnet"]) <= 500),
        Claim(
            "ngnet's median is -120 or better at episode 1,000",
            median_interval(ngnet),
            target_met(np.median(ngnet) >= -120),
        ),
        _nine_in_ten("ae is at -130 or better at episode 1,000", ae >= -130, f"; {median_interval(ae)}"),
        _nine_in_ten(
            "ae is solved at every 100th episode from 1,000 to 2,000", map(_stays_solved, records["ae"])
        ),
        _nine_in_ten("dqn is solved by episode 250", each(first_solved, records["dqn"]) <= 250),
        _nine_in_ten("dqn ends at 3,500 or more", each(greedy_return, records["dqn"]) >= 3500),
    ]


# Steps, and episodes between evaluations. The MuJoCo and Box2D ones need Gymnasium's extras.
_OTHER_TASKS = {
    "Pendulum-v1": (300_000, 250),
    "MountainCarContinuous-v0": (100_000, 100),
    "InvertedPendulum-v5": (100_000, 200),
    "LunarLanderContinuous-v3": (300_000, 200),
    "Swimmer-v5": (300_000, 100),
}
_NO_CURE = {"value_head": False, "trig": False, "refit": False}

STUDIES = [
    Study(
        "defaults",
        {
            "ngnet": _NGNET.replace(total_timesteps=1_000_000),
            "ae": _AE.replace(total_timesteps=2_000_000),
            "dqn": RECIPES["dqn"],
        },
        TEN_SEEDS,
        "Our default agents against their targets",
        _analyse_defaults,
    ),
    Study(
        "state-selection",
        {
            f"{name}, {selection}": RECIPES[name].replace(selection=selection)
            for name in ("ae", "ae-paper-abc")
            for selection in SELECTIONS
        },
        TEN_SEEDS,
        "Which states the autoencoder should train on",
    ),
    Study(
        "cure",
        {
            "the whole cure": _AE,
            "no value head": _AE.replace(value_head=False),
            "no cosine and sine": _AE.replace(trig=False),
            "no refit": _AE.replace(refit=False),
            "none of the three": _AE.replace(**_NO_CURE),
            "PCA": _AE.replace(encoder="pca"),
            "frozen after 100 episodes": _AE.replace(freeze_after=100),
            "frozen untrained": _AE.replace(freeze_after=0),
        },
        TEN_SEEDS,
        "What each part of the autoencoder's cure adds",
    ),
    Study(
        "sensors",
        {
            "autoencoder": RECIPES["ae-sensors"],
            "no autoencoder": _NGNET.replace(
                env_kwargs={"sensors": 32},
                spacing=0.85,
                max_units=2000,
                learning_rate=4.0,
                total_timesteps=1_000_000,
                evaluate_every=100,
            ),
        },
        TEN_SEEDS,
        "The cart-pole through 32 noisy sensors",
    ),
    Study(
        "other-tasks",
        {
            env_id: _NGNET.replace(env_id=env_id, total_timesteps=steps, evaluate_every=every)
            for env_id, (steps, every) in _OTHER_TASKS.items()
        },
        FIVE_SEEDS,
        "NGnetActorCritic's defaults on Gymnasium's tasks",
    ),
    Study(
        "chains",
        {name: RECIPES[f"{name}-imitation"] for name in ("coupled-triple", "cart-double", "cart-triple")},
        TEN_SEEDS,
        "Learned swing-ups of the rigid chains",
    ),
]
