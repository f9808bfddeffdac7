"""Our best settings for paper 1's agents, and for its autoencoder before FastPPO."""

import functools

from stable_baselines3.common.utils import LinearSchedule

from agents.autoencoder.actor_critic import AEActorCritic
from agents.encoded.agent import EncodedAgent
from agents.encoded.blank_frames import EndWhenBlank
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.ppo.algorithm import FastPPO
from agents.recipes.recipe import Recipe

CART_POLE = "CartPoleSwingUp-v0"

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
        AEActorCritic,
        {"policy": "NGnetPolicy"},
        1_000_000,
        description="our best actor-critic with an autoencoder",
    ),
    "ae-sensors": Recipe(
        CART_POLE,
        AEActorCritic,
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
    "ae-pixels": Recipe(
        CART_POLE,
        EncodedAgent,
        {
            "policy": FastPPO,
            "latent_dim": 12,
            "image_grid": (4, 6),  # so few columns that each sees the cart wherever it is
            "reconstruction_weight": 0.1,
            "encoder_learning_rate": 1e-3,
            "freeze_after": 12,
            "agent_kwargs": {
                # Down to 0, since the last updates would shake a policy that balances.
                "learning_rate": LinearSchedule(7e-3, 0.0, 1.0),
                "n_steps": 32,
                "batch_size": 512,
                "n_epochs": 10,
                # With a shorter horizon or bolder steps, some seeds settle on a loop over the top.
                "gamma": 0.97,
                "clip_range": 0.15,
                "gae_lambda": 0.8,
                "vf_coef": 2.0,
                "ent_coef": 0.01,
                "max_grad_norm": 0.5,
                "optimizer": "muon",
                "policy_kwargs": {
                    "net_arch": [64, 64],
                    "share_trunk": True,
                    "normalize_features": False,
                    "log_std_init": 0.0,
                },
            },
        },
        200_000,  # fewer than 2,000 episodes
        n_envs=64,
        env_kwargs={"observation": "pixels", "action_repeat": 8},
        # Eight rewards of -1 are the worst that a step can bring.
        training_wrapper=functools.partial(EndWhenBlank, living_reward=8.8),
        evaluate_every=100,
        description="FastPPO behind an autoencoder: the cart-pole from pixels alone",
    ),
}
