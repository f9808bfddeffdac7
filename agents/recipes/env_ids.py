"""A recipe on an env that it was not written for: finding that env, and saying why the two do not fit."""

import difflib
import importlib
import re

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.recipes.recipe import Recipe, RefusedError
from pendulum_envs import NAMESPACE, TASKS, namespaced


def plain_id(env_id: str) -> str:
    """One spelling for each env: without the module that registers it, or the namespace of ours."""
    name = env_id.rpartition(":")[2]
    ours = name.removeprefix(f"{NAMESPACE}/")
    return ours if ours in TASKS else name


def find_env(env_id: str) -> str:
    """Its plain id, once it is known to be registered."""
    module = env_id.rpartition(":")[0]
    if module:
        importlib.import_module(module)
    name = plain_id(env_id)
    if namespaced(name) in gym.registry:
        return name
    close = difflib.get_close_matches(name, set(map(plain_id, gym.registry)))
    hint = f"did you mean {' or '.join(close)}?" if close else "name your own as module:Id"
    raise ValueError(f"there is no env {env_id!r}; {hint}")


def in_a_file_name(env_id: str) -> str:
    """No id has a plus sign, so no two come out the same."""
    return re.sub(r"[^\w.-]", "+", plain_id(env_id))


def build_or_refuse(recipe: Recipe, seed: int) -> BaseAlgorithm:
    """As `Recipe.build`, with one kind of error for whatever does not fit."""
    try:
        return recipe.build(seed)
    except (ValueError, TypeError, AssertionError, NotImplementedError) as error:  # SB3 refuses with all four
        reason = str(error) or type(error).__name__
        raise RefusedError(f"{recipe.algorithm.__name__} cannot run on {recipe.env_id}: {reason}") from error


def check_episodes_end(recipe: Recipe) -> None:
    """A policy that stands still would keep an evaluation going for ever."""
    limit = gym.spec(namespaced(plain_id(recipe.env_id))).max_episode_steps
    if limit is None and "max_episode_steps" not in recipe.env_kwargs:
        raise ValueError(
            f"{recipe.env_id} has no time limit, so an evaluation might never end; "
            "give it one, as with --set env_kwargs.max_episode_steps=1000"
        )
