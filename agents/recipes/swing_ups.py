"""FastPPO's swing-ups from any state."""

import functools
from typing import Any

from stable_baselines3.common.utils import LinearSchedule

from agents.ppo.algorithm import FastPPO
from agents.recipes.recipe import Recipe
from agents.swing_up.features import SwingUpFeatures
from agents.swing_up.training import SwingUpTraining


def swing_up(
    env_id: str,
    millions: float,
    widths: list[int],
    description: str,
    hold_seconds: float = 0.04,
    n_envs: int = 1024,
    training: dict[str, Any] | None = None,
    **tuned: Any,
) -> Recipe:
    """A swing-up recipe.

    :param env_id: the env
    :param millions: the budget, in millions of steps
    :param widths: of the network's hidden layers
    :param description: what it learns
    :param hold_seconds: how long an action is held in training. It is scored on acting at every step
    :param n_envs: how many copies of the env it trains in
    :param training: other arguments of `SwingUpTraining`
    :param tuned: settings of FastPPO that differ from those below
    """
    network = {
        "net_arch": widths,
        "share_trunk": True,
        "log_std_init": -0.5,
        "features_extractor_class": SwingUpFeatures,
        "features_extractor_kwargs": {"mirror": True},
    }
    settings = {
        "policy": "MlpPolicy",
        "learning_rate": LinearSchedule(7e-3, 7e-5, 1.0),
        "n_steps": 16,
        "batch_size": 1024,
        "n_epochs": 2,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "vf_coef": 2.0,
        "ent_coef": 0.005,
        "policy_kwargs": network,
        **tuned,
    }
    return Recipe(
        env_id,
        FastPPO,
        settings,
        round(millions * 1e6),
        n_envs,
        training_wrapper=functools.partial(SwingUpTraining, hold_seconds=hold_seconds, **training or {}),
        evaluate_every=round(millions * 2000),  # about seven times
        description=f"FastPPO: {description}",
    )


LONG_RUN: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 2048,
    "n_epochs": 1,
    "ent_coef": 0.004,
    "learning_rate": LinearSchedule(6e-3, 6e-5, 1.0),
}

RECIPES: dict[str, Recipe] = {
    "cart-pole": swing_up("CartPoleSwingUp-v0", 1.5, [64, 64], "the cart-pole, from any state"),
    "furuta": swing_up(
        "FurutaSwingUp-v0", 1.5, [64, 64], "the Furuta pendulum, from any state", hold_seconds=0.02
    ),
    "coupled-triple": swing_up(
        "CoupledTriplePendulum-v0", 2.5, [64] * 3, "three driven links, from any state", hold_seconds=0.08
    ),
    "cart-double": swing_up("CartDoublePoleSwingUp-v0", 4, [64] * 3, "two links on a cart, from any state"),
    "cart-triple": swing_up(
        "CartTriplePoleSwingUp-v0", 7, [128] * 3, "three links on a cart, from any state", batch_size=2048
    ),
    "cart-quadruple": swing_up(
        "CartQuadruplePoleSwingUp-v0", 25, [128] * 3, "four links on a cart, from any state", **LONG_RUN
    ),
    "cart-triple-transitions": swing_up(
        "CartTriplePoleTransitions-v0",
        80,
        [192] * 3,
        "three links, between any two of their equilibria",
        n_envs=2048,
        training={
            "failure_cost": 5.0,
            "shares": {"drill": 0.3, "rewound": 0.45, "resting": 0.2, "anywhere": 0.05},
        },
        **LONG_RUN,
    ).replace(batch_size=4096, ent_coef=0.001, **{"policy_kwargs.log_std_init": -0.8}),
    "cart-quintuple": swing_up(
        "CartQuadruplePoleSwingUp-v0",
        200,
        [128] * 3,
        "five links on a cart; not every seed learns it",
        hold_seconds=0.02,
        n_envs=2048,
        training={
            "episode_steps": 320,
            "drill_spreads": (0.001, 0.3),  # LQR holds five links only within about 0.002 rad
            "shares": {"drill": 0.35, "rewound": 0.45, "resting": 0.15, "anywhere": 0.05},
        },
        **LONG_RUN,
    ).replace(
        env_kwargs={"n_links": 5},
        training_env_kwargs={"substeps": 5},
        gamma=0.99,
        batch_size=4096,
        ent_coef=0.002,
        **{"policy_kwargs.log_std_init": -1.2},
    ),
}
