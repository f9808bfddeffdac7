"""General-purpose algorithms at their defaults, for any env. Nothing here is tuned."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from agents.ppo.algorithm import FastPPO
from agents.recipes.recipe import Recipe
from pendulum_envs import is_native, namespaced

SMALLEST_IMAGE = 36  # pixels a side that SB3's CNN can take
BUFFER_BYTES = 2**30  # of observations; every checkpoint holds a copy


def _parts(space: gym.Space) -> list[gym.Space]:
    return list(space.values()) if isinstance(space, spaces.Dict) else [space]


def _is_vector(space: gym.Space) -> bool:
    return isinstance(space, spaces.Box) and not is_image_space(space)


def normalised(env: VecEnv) -> VecEnv:
    """As SB3 advises for PPO. It scales images itself, and one-hot encodes what is discrete."""
    space = env.observation_space
    if isinstance(space, spaces.Dict):
        keys = [key for key, part in space.items() if _is_vector(part)]
        return VecNormalize(env, norm_obs=bool(keys), norm_obs_keys=keys or None)
    return VecNormalize(env, norm_obs=_is_vector(space))


def _baseline(algorithm: type, steps: int, description: str, **fields: Any) -> Recipe:
    fields |= {"evaluate_every": None, "description": f"{description}, for any --env"}
    return Recipe("CartPoleSwingUp-v0", algorithm, {"policy": "MlpPolicy"}, steps, **fields)


RECIPES: dict[str, Recipe] = {
    "ppo": _baseline(PPO, 1_000_000, "SB3's PPO at its defaults", training_wrapper=normalised),
    "sac": _baseline(SAC, 100_000, "SB3's SAC at its defaults"),
    "fast-ppo": _baseline(FastPPO, 10_000_000, "FastPPO at its defaults", n_envs=256),
}


def _policy_for(space: gym.Space) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    if is_image_space(space) and sorted(space.shape or ())[1] >= SMALLEST_IMAGE:  # the least is the channels
        return "CnnPolicy"
    return "MlpPolicy"


def _suited_to(recipe: Recipe, space: gym.Space) -> dict[str, Any]:
    images = [part for part in _parts(space) if is_image_space(part)]
    if recipe.algorithm is FastPPO:
        is_cheap = is_native(recipe.env_id) and not images
        return {} if is_cheap else {"n_envs": 16, "total_timesteps": 1_000_000}
    changes: dict[str, Any] = {"policy": _policy_for(space)}
    if recipe.algorithm is SAC and images:
        transition_bytes = 2 * sum(math.prod(image.shape or ()) for image in images)
        changes["buffer_size"] = min(recipe.defaults()["buffer_size"], BUFFER_BYTES // transition_bytes)
    return changes


def fitted(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    """One of these recipes with its overrides, and with what their env calls for where they leave it open."""
    asked = recipe.replace(**overrides)
    if (asked.env_id, asked.env_kwargs) == (recipe.env_id, recipe.env_kwargs):
        return asked
    with contextlib.closing(gym.make(namespaced(asked.env_id), **asked.env_kwargs)) as env:
        changes = _suited_to(asked, env.observation_space)
    return asked.replace(**changes).replace(**overrides)
