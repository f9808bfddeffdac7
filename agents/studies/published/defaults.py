"""Studies of our own agents: the defaults, paper 1's open questions, other tasks, and the chains."""

from pathlib import Path

from agents.autoencoder.state_buffer import SELECTIONS
from agents.recipes.catalogue import RECIPES
from agents.studies.measures import (
    FIVE_SEEDS,
    TEN_SEEDS,
    Measurement,
    each,
    first_solved,
    greedy_return,
    median_interval,
    share_interval,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study

_NGNET = RECIPES["ngnet"]
_AE = RECIPES["ae"]


def _return_at_1000(record: Record) -> float:
    return greedy_return(record, episode=1000)


def _stays_solved(record: Record) -> bool:
    later = record.evaluations["solved"][record.evaluations["episode"] >= 1000]
    return not record.error and len(later) > 0 and bool(later.all())


def _analyse_defaults(records: Records, _folder: Path) -> list[Measurement]:
    ngnet = records["ngnet"]
    ae = records["ae"]
    dqn = records["dqn"]
    return [
        Measurement("ngnet: solved by episode 500", share_interval(each(first_solved, ngnet) <= 500)),
        Measurement("ngnet: greedy return at episode 1,000", median_interval(each(_return_at_1000, ngnet))),
        Measurement("ae: greedy return at episode 1,000", median_interval(each(_return_at_1000, ae))),
        Measurement(
            "ae: solved at every evaluation from episode 1,000 on", share_interval(each(_stays_solved, ae))
        ),
        Measurement("dqn: solved by episode 250", share_interval(each(first_solved, dqn) <= 250)),
        Measurement("dqn: final greedy return", median_interval(each(greedy_return, dqn))),
    ]


# Steps, and episodes between evaluations. The MuJoCo and Box2D ones need Gymnasium's extras.
_OTHER_TASKS = {
    "Pendulum-v1": (300_000, 250),
    "MountainCarContinuous-v0": (100_000, 100),
    "InvertedPendulum-v5": (100_000, 200),
    "LunarLanderContinuous-v3": (300_000, 200),
    "Swimmer-v5": (300_000, 100),
}

STUDIES = [
    Study(
        "defaults",
        {
            "ngnet": _NGNET.replace(total_timesteps=1_000_000),
            "ae": _AE.replace(total_timesteps=2_000_000),
            "dqn": RECIPES["dqn"],
        },
        TEN_SEEDS,
        "Our default agents on the two papers' envs",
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
            "none of the three": _AE.replace(value_head=False, trig=False, refit=False),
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
