"""The named recipes. docs/reproduction.md says which constants are the papers' and which are ours."""

import functools
import math
from typing import Any

import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule

from agents.autoencoder.algorithm import AEStateWrapper
from agents.dqn.policy import AngleHistoryFeatures, ScaledDQNPolicy
from agents.dqn.top_episodes import TopEpisodesReplayBuffer
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.planning.imitation import PlanImitation
from agents.ppo.algorithm import FastPPO
from agents.ppo.features import SwingUpFeatures
from agents.ppo.swing_up import SwingUpTraining
from agents.recipe import Recipe
from pendulum_envs.checks import check_choice

CART_POLE, TRIPLE = "CartPoleSwingUp-v0", "TriplePendulum-v0"

_PAPER_1 = {
    "policy": "NGnetPolicy",
    "update": "paper",
    "grid": 5,
    "settling_steps": None,
    "learning_rate": 0.17,
    "critic_learning_rate": 0.029,
    "gamma": 0.9923,
    "trace_decay": 0.98,
    "noise": 3.9,
    "noise_correlation": 0.978,
    "width": 0.525,
    "input_ranges": [(-3.3, 3.3), (-4.6, 4.6), (-math.pi, math.pi), (-10.1, 10.1)],
}


def _paper_autoencoder(measures: str, **tuned: float) -> Recipe:
    settings = {
        **_PAPER_1,
        **{
            "latent_dim": 3,
            "code_grid": 7,
            "hidden_units": 16,
            "train_states": 1000,
            "buffer_states": 100_000,
        },
        **{"value_head": False, "trig": False, "refit": False},
        **{"raw_actor": "a" in measures, "single_pass": "b" in measures, "state_buffer": "c" in measures},
        **tuned,
    }
    described = f"measures ({', '.join(measures)})" if measures else "none of its measures"
    return Recipe(
        CART_POLE, AEStateWrapper, settings, 2_000_000, description=f"paper 1, autoencoder with {described}"
    )


def _imitation(env_id: str, plan_seconds: float, rounds: int) -> Recipe:
    return Recipe(
        env_id,
        PlanImitation,
        {"policy": "MlpPolicy", "plan_seconds": plan_seconds},
        total_timesteps=rounds * 128 * 500,
        n_envs=128,
        training_env_kwargs={"start_noise": 0.08},
        evaluate_every=512,
        description="a network that learns from a planned swing-up",
    )


def _swing_up(
    env_id: str,
    millions: float,
    widths: list[int],
    description: str,
    hold_seconds: float = 0.04,
    n_envs: int = 1024,
    training: dict[str, Any] | None = None,
    **tuned: Any,
) -> Recipe:
    """It trains with each action held for `hold_seconds`, and is scored on acting at every step."""
    network = {
        "net_arch": widths,
        "share_trunk": True,
        "features_extractor_class": SwingUpFeatures,
        "features_extractor_kwargs": {"mirror": True},
    }
    settings = {
        "policy": "MlpPolicy",
        "learning_rate": LinearSchedule(7e-3, 7e-5, 1.0),
        **{"n_steps": 16, "batch_size": 1024, "n_epochs": 2},
        **{"gamma": 0.98, "vf_coef": 2.0, "ent_coef": 0.005},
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


_LONG_RUN: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 2048,
    "n_epochs": 1,
    "ent_coef": 0.004,
    "learning_rate": LinearSchedule(6e-3, 6e-5, 1.0),
}

RECIPES: dict[str, Recipe] = {
    "ngnet": Recipe(
        CART_POLE,
        NGnetActorCritic,
        {"policy": "NGnetPolicy"},
        500_000,
        evaluate_every=25,
        description="our best NGnet actor-critic",
    ),
    "ae": Recipe(
        CART_POLE,
        AEStateWrapper,
        {"policy": "NGnetPolicy"},
        1_000_000,
        description="our best actor-critic with an autoencoder",
    ),
    "ae-sensors": Recipe(
        CART_POLE,
        AEStateWrapper,
        {
            "policy": "NGnetPolicy",
            "latent_dim": 5,
            "raw_actor": False,
            "reconstruction_weight": 3.0,
            "encoder_learning_rate": 5e-4,
            "refit": False,
            "code_grid": 8,
            "freeze_after": 500,
            "learning_rate": 7.0,
        },
        1_500_000,
        env_kwargs={"sensors": 32},
        description="the same through 32 noisy sensors, where no grid fits",
    ),
    "dqn": Recipe(
        TRIPLE,
        DQN,
        {
            "policy": ScaledDQNPolicy,
            "learning_rate": LinearSchedule(5e-3, 5e-5, 1.0),
            "batch_size": 256,
            "gamma": 0.95,
            "learning_starts": 2400,
            "train_freq": 8,
            "gradient_steps": 6,
            "target_update_interval": 64,
            "exploration_fraction": 0.4,
            "exploration_final_eps": 0.05,
            "replay_buffer_class": TopEpisodesReplayBuffer,
            "replay_buffer_kwargs": {"n_episodes": 100, "recent_episodes": 50},
            "policy_kwargs": {
                "net_arch": [64, 64],
                "activation_fn": th.nn.SiLU,
                "features_extractor_class": AngleHistoryFeatures,
                "value_scale": 20.0,
                "advantage_scale": 10.0,
                "initial_value": 300.0,  # the most that can be had, 15 / (1 - gamma): the unknown looks good
                "optimizer_kwargs": {"fused": True},
            },
        },
        total_timesteps=400 * 300,
        n_envs=8,
        evaluate_every=16,
        description="our best DQN with top-episode replay",
    ),
    "ngnet-paper": Recipe(
        CART_POLE, NGnetActorCritic, _PAPER_1, 2_000_000, description="paper 1, no autoencoder"
    ),
    "ae-paper-none": _paper_autoencoder("", learning_rate=0.06, encoder_learning_rate=3e-4),
    "ae-paper-a": _paper_autoencoder("a", learning_rate=0.17, encoder_learning_rate=3e-4),
    "ae-paper-ab": _paper_autoencoder("ab", learning_rate=0.06, encoder_learning_rate=3e-4),
    "ae-paper-abc": _paper_autoencoder("abc", learning_rate=0.06, encoder_learning_rate=3e-3),
    "dqn-paper": Recipe(
        TRIPLE,
        DQN,
        {
            "policy": "MlpPolicy",
            "learning_rate": 1e-3,
            "batch_size": 32,
            "gamma": 0.9,
            "buffer_size": 100 * 300,  # read only by an ordinary buffer put in its place
            "learning_starts": 0,
            # A round is one episode in each of 100 envs, then one update for each of them.
            "train_freq": 300,
            "gradient_steps": 100,
            "target_update_interval": 100 * 300,
            "max_grad_norm": 1e9,
            "exploration_initial_eps": 0.99,
            "exploration_final_eps": 0.69,
            "exploration_fraction": 1.0,
            "replay_buffer_class": TopEpisodesReplayBuffer,
            "replay_buffer_kwargs": {"n_episodes": 100},
            "policy_kwargs": {
                "net_arch": [16, 64, 256, 1024],
                "activation_fn": th.nn.LeakyReLU,
                "optimizer_kwargs": {"fused": True},
            },
        },
        total_timesteps=30_000 * 300,
        n_envs=100,
        description="paper 2, as published",
    ),
    "cart-pole": _swing_up(CART_POLE, 1.5, [64, 64], "the cart-pole, from any state"),
    "furuta": _swing_up(
        "FurutaSwingUp-v0", 1.5, [64, 64], "the Furuta pendulum, from any state", hold_seconds=0.02
    ),
    "coupled-triple": _swing_up(
        "CoupledTriplePendulum-v0", 2.5, [64] * 3, "three driven links, from any state", hold_seconds=0.08
    ),
    "cart-double": _swing_up("CartDoublePoleSwingUp-v0", 4, [64] * 3, "two links on a cart, from any state"),
    "cart-triple": _swing_up(
        "CartTriplePoleSwingUp-v0", 7, [128] * 3, "three links on a cart, from any state", batch_size=2048
    ),
    "cart-quadruple": _swing_up(
        "CartQuadruplePoleSwingUp-v0", 25, [128] * 3, "four links on a cart, from any state", **_LONG_RUN
    ),
    "cart-triple-transitions": _swing_up(
        "CartTriplePoleTransitions-v0",
        80,
        [192] * 3,
        "three links, between any two of their equilibria",
        n_envs=2048,
        training={
            "failure_cost": 5.0,
            "shares": {"drill": 0.3, "rewound": 0.45, "resting": 0.2, "anywhere": 0.05},
        },
        **_LONG_RUN,
    ).replace(batch_size=4096, ent_coef=0.001, **{"policy_kwargs.log_std_init": -0.8}),
    "cart-quintuple": _swing_up(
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
        **_LONG_RUN,
    ).replace(
        env_kwargs={"n_links": 5},
        training_env_kwargs={"substeps": 5},
        **{"gamma": 0.99, "batch_size": 4096, "ent_coef": 0.002, "policy_kwargs.log_std_init": -1.2},
    ),
    "coupled-triple-imitation": _imitation("CoupledTriplePendulum-v0", plan_seconds=4.0, rounds=20),
    "cart-double-imitation": _imitation("CartDoublePoleSwingUp-v0", plan_seconds=3.0, rounds=20),
    "cart-triple-imitation": _imitation("CartTriplePoleSwingUp-v0", plan_seconds=3.0, rounds=60),
}


def get_recipe(recipe: str | Recipe, **overrides: Any) -> Recipe:
    if not isinstance(recipe, Recipe):
        check_choice("the recipe", recipe, RECIPES)
        recipe = RECIPES[recipe]
    return recipe.replace(**overrides)


def make_agent(name: str | Recipe, seed: int | None = None, **overrides: Any) -> BaseAlgorithm:
    """A recipe, built: an ordinary SB3 agent with its env. See `Recipe.replace` for the overrides."""
    return get_recipe(name, **overrides).build(seed)
