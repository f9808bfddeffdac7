"""General-purpose algorithms at their defaults, for any env."""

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
BUFFER_BYTES = 2**30  # of memory, for the images in SAC's replay buffer
FEWEST_STEPS_PER_ENV = 8192  # or FastPPO would spend a small budget on a few large rollouts
SLOW_ENV_LIMITS = {"n_envs": 16, "total_timesteps": 1_000_000}  # FastPPO's, on images or another's env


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
    return Recipe(
        "CartPoleSwingUp-v0",
        algorithm,
        {"policy": "MlpPolicy"},
        steps,
        evaluate_every=None,
        description=f"{description}, for any --env",
        **fields,
    )


RECIPES: dict[str, Recipe] = {
    "ppo": _baseline(PPO, 1_000_000, "SB3's PPO at its defaults", training_wrapper=normalised),
    "sac": _baseline(SAC, 100_000, "SB3's SAC at its defaults"),
    "fast-ppo": _baseline(FastPPO, 10_000_000, "FastPPO at its defaults", n_envs=256),
}


def _suits_a_cnn(space: gym.Space) -> bool:
    if not is_image_space(space):
        return False
    _channels, shorter_side, _longer_side = sorted(space.shape or ())
    return shorter_side >= SMALLEST_IMAGE


def _changes_for_env(recipe: Recipe) -> dict[str, Any]:
    with contextlib.closing(gym.make(namespaced(recipe.env_id), **recipe.env_kwargs)) as env:
        space = env.observation_space
    images = [part for part in _parts(space) if is_image_space(part)]
    changes: dict[str, Any] = {}
    if isinstance(space, spaces.Dict):
        changes["policy"] = "MultiInputPolicy"
    elif _suits_a_cnn(space) and recipe.algorithm is not FastPPO:
        changes["policy"] = "CnnPolicy"
    if recipe.algorithm is FastPPO and (images or not is_native(recipe.env_id)):
        changes |= SLOW_ENV_LIMITS
    if recipe.algorithm is SAC and images:
        transition_bytes = 2 * sum(math.prod(image.shape or ()) for image in images)
        changes["buffer_size"] = min(recipe.defaults()["buffer_size"], BUFFER_BYTES // transition_bytes)
    return changes


def _envs_for_budget(recipe: Recipe) -> int:
    """The recipe's number, halved until each env has enough steps."""
    n_envs = recipe.n_envs
    while n_envs > 1 and recipe.total_timesteps < n_envs * FEWEST_STEPS_PER_ENV:
        n_envs //= 2
    return n_envs


def fitted(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    """One of these recipes with its overrides. What they leave open suits the env and the budget."""
    result = recipe.replace(**overrides)
    if (result.env_id, result.env_kwargs) != (recipe.env_id, recipe.env_kwargs):
        result = result.replace(**_changes_for_env(result)).replace(**overrides)
    if result.algorithm is FastPPO and "n_envs" not in overrides:
        result = result.replace(n_envs=_envs_for_budget(result))
    return result
