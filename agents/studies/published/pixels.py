"""The autoencoder before other agents: from pixels, against raw frames, and through sensors."""

import functools
from pathlib import Path
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from agents.encoded.agent import EncodedAgent
from agents.encoded.blank_frames import EndWhenBlank
from agents.encoded.readers import ImageReader
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.ppo.algorithm import FastPPO
from agents.recipes.actor_critics import CART_POLE
from agents.recipes.catalogue import RECIPES
from agents.recipes.recipe import Recipe
from agents.studies.measures import (
    FIVE_SEEDS,
    TEN_SEEDS,
    Measurement,
    each,
    median_interval,
    seconds,
    seconds_to_solve,
)
from agents.studies.published import pixel_pictures
from agents.studies.records import Records
from agents.studies.study import Study

AE_PIXELS = "ae-pixels"


class _Blurred(BaseFeaturesExtractor):
    """What the encoder reads, with no encoder."""

    def __init__(self, observation_space: spaces.Box, image_grid: tuple[int, int]) -> None:
        reader = ImageReader(1, observation_space.shape, image_grid)
        super().__init__(observation_space, reader.size)
        self.reader = reader

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.reader(observations)[:, 0]


def _analyse_times(records: Records, _folder: Path) -> list[Measurement]:
    rows = []
    for label, runs in records.items():
        until_solved = median_interval(each(seconds_to_solve, runs))
        rows.append(Measurement(f"{label}: CPU seconds until solved", until_solved))
        rows.append(Measurement(f"{label}: CPU seconds of training", median_interval(each(seconds, runs))))
    return rows


def _analyse_pixels(records: Records, folder: Path) -> list[Measurement]:
    finished = [run for run in records[AE_PIXELS] if not run.error]
    if finished:
        pixel_pictures.save_reconstructions(folder / "reconstructions.png", finished[0].arrays)
        pixel_pictures.save_code(folder / "code.png", finished[0].arrays)
    return _analyse_times(records, folder)


_PIXELS = RECIPES[AE_PIXELS]
_DQN = RECIPES["dqn"]
_FAST_PPO = {"policy": "MlpPolicy", **_PIXELS.settings["agent_kwargs"]}
_FUSED = {"optimizer_kwargs": {"fused": True}}


def _without_encoder(algorithm: type, n_envs: int, steps: int, **settings: Any) -> Recipe:
    """On the env, the episodes and the rewards of `ae-pixels`."""
    return _PIXELS.replace(algorithm=algorithm, settings=settings, n_envs=n_envs, total_timesteps=steps)


_CONTROLS = {
    "no value head": _PIXELS.replace(value_head=False),
    "PCA": _PIXELS.replace(encoder="pca"),
    "random weights, whitened": _PIXELS.replace(encoder_learning_rate=0.0),
    "a grid of 16 by 8": _PIXELS.replace(image_grid=(16, 8)),
    "the blur alone": _PIXELS.replace(algorithm=FastPPO, settings=_FAST_PPO).replace(
        policy_kwargs={
            "share_trunk": True,
            "log_std_init": -0.5,
            "normalize_images": False,
            "features_extractor_class": _Blurred,
            "features_extractor_kwargs": {"image_grid": _PIXELS.settings["image_grid"]},
        }
    ),
}

# The settings come from benchmarks/pixels_search.py. The steps take about ten times what `ae-pixels` needs.
_ON_RAW_FRAMES = {
    "FastPPO on the frames": _without_encoder(
        FastPPO,
        n_envs=32,
        steps=700_000,
        policy="MlpPolicy",
        learning_rate=2e-3,
        n_steps=128,
        batch_size=512,
        n_epochs=3,
        gamma=0.94,
        gae_lambda=0.9,
        vf_coef=2.0,
        ent_coef=0.02,
        policy_kwargs={
            "share_trunk": True,
            "log_std_init": -0.5,
            "normalize_features": False,
            "net_arch": [32, 128, 64],
        },
    ).replace(
        env_kwargs={"observation": "pixels", "action_repeat": 10},
        training_wrapper=functools.partial(EndWhenBlank, living_reward=11.0),
    ),
    "PPO, CnnPolicy": _without_encoder(
        PPO,
        n_envs=32,
        steps=90_000,
        policy="CnnPolicy",
        learning_rate=2e-3,
        n_steps=32,
        batch_size=128,
        n_epochs=2,
        gamma=0.9,
        gae_lambda=0.9,
        vf_coef=0.01,
        policy_kwargs={**_FUSED, "log_std_init": -0.5, "features_extractor_kwargs": {"features_dim": 32}},
    ),
    "SAC, CnnPolicy": _without_encoder(
        SAC,
        n_envs=128,
        steps=75_000,
        policy="CnnPolicy",
        learning_rate=2e-3,
        batch_size=64,
        buffer_size=50_000,
        learning_starts=1000,
        gamma=0.86,
        tau=0.1,
        n_steps=3,
        ent_coef=0.1,
        policy_kwargs={
            **_FUSED,
            "net_arch": [64, 64],
            "share_features_extractor": True,
            "features_extractor_kwargs": {"features_dim": 64},
        },
    ),
}
RACED = {AE_PIXELS: _PIXELS} | _ON_RAW_FRAMES

# The NGnet's defaults, for steps three times as long.
_LONGER_STEPS = {"gamma": 0.96, "trace_decay": 0.88, "noise_correlation": 0.83}
_NGNET_ON_PIXELS = {
    "NGnet on the state": RECIPES["ngnet"].replace(
        env_kwargs={"action_repeat": 3}, total_timesteps=500_000, evaluate_every=100, **_LONGER_STEPS
    ),
    "NGnet on the code of the blurred frames": Recipe(
        CART_POLE,
        EncodedAgent,
        {
            "policy": NGnetActorCritic,
            "latent_dim": 5,
            "image_grid": (3, 5),
            "reconstruction_weight": 0.1,
            "agent_kwargs": {
                "learning_rate": 4.0,
                "input_ranges": [(-3, 3)] * 10,
                "max_units": 2000,
                "spacing": 0.7,
                **_LONGER_STEPS,
            },
        },
        500_000,
        n_envs=8,
        env_kwargs={"observation": "pixels", "action_repeat": 3},
    ),
    "NGnetPolicy on frames of 32 by 16": RECIPES["ae-sensors"].replace(
        env_kwargs={"observation": "pixels", "action_repeat": 3, "frame_size": (32, 16)},
        total_timesteps=200_000,
        freeze_after=300,
        train_states=333,
        buffer_states=10_000,
        **_LONGER_STEPS,
    ),
}


def _through_sensors(algorithm: type, **agent_kwargs: Any) -> Recipe:
    settings = {
        "policy": algorithm,
        "latent_dim": 5,
        "reconstruction_weight": 10.0,
        "freeze_after": 20,
        "agent_kwargs": {"gamma": 0.9, **agent_kwargs},
    }
    return Recipe(
        CART_POLE,
        EncodedAgent,
        settings,
        400_000,
        n_envs=64,
        training_env_kwargs={"duration": 600},  # early on, the rest of an episode is spent off the track
        env_kwargs={"sensors": 32, "action_repeat": 10},
        training_wrapper=functools.partial(VecNormalize, norm_obs=False, gamma=0.9),
        evaluate_every=320,
    )


_DQN_ON_A_CODE = _DQN.replace(**{"policy_kwargs.features_extractor_class": FlattenExtractor})
_OTHER_AGENTS = {
    "PPO, 32 sensors": _through_sensors(
        PPO,
        learning_rate=LinearSchedule(5e-3, 2e-4, 1.0),
        n_steps=64,
        batch_size=512,
        gae_lambda=0.8,
        policy_kwargs=_FUSED,
    ),
    "SAC, 32 sensors": _through_sensors(
        SAC,
        learning_rate=LinearSchedule(5e-3, 1e-3, 1.0),
        buffer_size=100_000,
        learning_starts=2000,
        n_steps=3,
        tau=0.1,
        ent_coef=0.02,
        policy_kwargs={**_FUSED, "net_arch": [64, 64]},
    ),
    "DQN, the triple pendulum": _DQN.replace(
        algorithm=EncodedAgent,
        settings={
            "policy": DQN,
            "agent_kwargs": _DQN_ON_A_CODE.settings,
            "update_every": 1000,
            "freeze_after": 15,
            "single_pass": False,
            "max_passes": 3,
        },
    ),
}


STUDIES = [
    Study(
        "pixels",
        {AE_PIXELS: _PIXELS} | _CONTROLS,
        TEN_SEEDS,
        "The cart-pole from pixels alone, and what each part of the encoder adds",
        _analyse_pixels,
        pixel_pictures.measure,
    ),
    Study(
        "pixels-raw",
        RACED,
        FIVE_SEEDS,
        "ae-pixels against agents on the raw frames",
        _analyse_times,
    ),
    Study(
        "pixels-ngnet", _NGNET_ON_PIXELS, FIVE_SEEDS, "Paper 1's own pair, the NGnet on the code, from pixels"
    ),
    Study("any-agent", _OTHER_AGENTS, TEN_SEEDS, "The autoencoder before SB3's PPO, SAC and DQN"),
]
