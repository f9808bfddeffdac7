"""The recipes for the RealAIGym leaderboard."""

import functools
from typing import Any

from agents.planning.planned_ppo import PlannedPPO
from agents.ppo.flaws import FlawedTraining
from agents.recipe import Recipe
from agents.training.catalogue.swing_ups import LONG_RUN, swing_up


def _entry(env_id: str, millions: float, width: int, **training: Any) -> Recipe:
    shares = {"drill": 0.3, "rewound": 0.25, "resting": 0.15, "anywhere": 0.3}
    return swing_up(env_id, millions, [width] * 3, "", n_envs=2048, **LONG_RUN).replace(
        algorithm=PlannedPPO,
        training_wrapper=functools.partial(FlawedTraining, shares=shares, **training),
        description="a thrifty plan inside a robust policy, for the RealAIGym leaderboard",
    )


RECIPES: dict[str, Recipe] = {
    "acrobot": _entry(
        "AcrobotSwingUp-v0", 150, 128, hold_seconds=0.01, episode_steps=320, delay=4, stillness=0.3
    ).replace(gamma=0.99, ent_coef=0.003, batch_size=4096),
    "pendubot": _entry("PendubotSwingUp-v0", 30, 64, hold_seconds=0.02, episode_steps=200, noisy_share=0.4),
}
