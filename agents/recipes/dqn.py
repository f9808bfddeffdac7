"""DQN with top-episode replay: our best, and as paper 2 has it."""

import torch as th
from stable_baselines3.common.utils import LinearSchedule

from agents.dqn.algorithm import BudgetedDQN
from agents.dqn.policy import AngleHistoryFeatures, ScaledDQNPolicy
from agents.dqn.top_episodes import TopEpisodesReplayBuffer
from agents.recipes.recipe import Recipe

TRIPLE = "TriplePendulum-v0"

RECIPES: dict[str, Recipe] = {
    "dqn": Recipe(
        TRIPLE,
        BudgetedDQN,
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
        total_timesteps=400 * 300,  # episodes, times their steps
        n_envs=8,
        evaluate_every=16,
        description="our best DQN with top-episode replay",
    ),
    "dqn-paper": Recipe(
        TRIPLE,
        BudgetedDQN,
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
}
