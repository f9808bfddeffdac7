"""The recipes for the RealAIGym leaderboard."""

import functools
from typing import Any

from agents.real_ai_gym.flaws import FlawedTraining
from agents.real_ai_gym.planned_ppo import PlannedPPO
from agents.recipes.recipe import Recipe
from agents.recipes.swing_ups import LONG_RUN, swing_up


def _entry(env_id: str, millions: float, **flaws: Any) -> Recipe:
    """A long swing-up on flawed plants, by `PlannedPPO`. `flaws` are arguments of `FlawedTraining`."""
    shares = {"drill": 0.3, "rewound": 0.25, "resting": 0.15, "anywhere": 0.3}
    training = functools.partial(FlawedTraining, hold_seconds=0.02, episode_steps=200, shares=shares, **flaws)
    return swing_up(env_id, millions, [64] * 3, "", n_envs=2048, **LONG_RUN).replace(
        algorithm=PlannedPPO,
        training_wrapper=training,
        description="a thrifty plan inside a robust policy, for the RealAIGym leaderboard",
    )


RECIPES: dict[str, Recipe] = {
    "acrobot": _entry("AcrobotSwingUp-v0", 40, delay=2),
    "pendubot": _entry("PendubotSwingUp-v0", 30, speed_noise=0.6),  # the acrobot stops trying under noise
}
