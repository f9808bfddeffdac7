"""One search, the same for `ae-pixels` and for each agent on raw frames that it is compared with.

    python benchmarks/pixels_search.py    prints each trial and each winner

Each starts from its settings in the study `pixels-raw`, where a winner then goes.
"""

import functools
from typing import Any

import torch as th
from racing import Choices, Stopwatch, climb
from stable_baselines3.common.utils import LinearSchedule

from agents import Recipe
from agents.studies.published.pixels import RACED

TRIALS = 12
SECONDS = 12.0
SEED = 0
SEARCHED = ("learning_rate", "batch_size", "n_steps", "n_epochs", "ent_coef", "gamma")


def _scaled(name: str, value: Any, factor: float) -> Any:
    if isinstance(value, LinearSchedule):
        return LinearSchedule(factor * value.start, factor * value.end, value.end_fraction)
    if name == "gamma":
        return round(1 - factor * (1 - value), 4)
    return max(1, round(factor * value)) if isinstance(value, int) else factor * value


def space_around(recipe: Recipe) -> dict[str, list[Any]]:
    """Each setting as it is, halved and doubled."""
    settings = recipe.settings.get("agent_kwargs", recipe.settings)
    prefix = "" if settings is recipe.settings else "agent_kwargs."
    values = {prefix + name: settings[name] for name in SEARCHED if name in settings} | {
        "n_envs": recipe.n_envs
    }
    return {
        name: [value, *(_scaled(name.removeprefix(prefix), value, factor) for factor in (0.5, 2))]
        for name, value in values.items()
    }


def race(recipe: Recipe, choices: Choices, budget: float) -> Stopwatch:
    agent = recipe.replace(**choices).build(SEED)
    stopwatch = Stopwatch(budget, 1.0, recipe.env_id, **recipe.env_kwargs)
    agent.learn(recipe.total_timesteps, stopwatch)
    return stopwatch


if __name__ == "__main__":
    th.set_num_threads(1)
    for label, recipe in RACED.items():
        print(f"{label}: {climb(space_around(recipe), functools.partial(race, recipe), TRIALS, SECONDS)}")
