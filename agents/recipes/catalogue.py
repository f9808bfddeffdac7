"""The named recipes, and which of them is best for each id."""

import difflib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.recipes import actor_critics, baselines, dqn, imitation, paper1, real_ai_gym, swing_ups
from agents.recipes.env_ids import check_episodes_end, find_env, plain_id
from agents.recipes.recipe import Recipe
from agents.recipes.user_files import read_if_file
from pendulum_envs import namespaced

RECIPES: dict[str, Recipe] = {
    name: recipe
    for family in (actor_critics, dqn, paper1, swing_ups, real_ai_gym, imitation, baselines)
    for name, recipe in family.RECIPES.items()
}

BEST_RECIPES = {
    "CartPoleSwingUp-v0": "ngnet",
    "TriplePendulum-v0": "dqn",
    "CoupledTriplePendulum-v0": "coupled-triple",
    "CartDoublePoleSwingUp-v0": "cart-double",
    "CartTriplePoleSwingUp-v0": "cart-triple",
    "CartQuadruplePoleSwingUp-v0": "cart-quadruple",
    "CartTriplePoleTransitions-v0": "cart-triple-transitions",
    "AcrobotSwingUp-v0": "acrobot",
    "PendubotSwingUp-v0": "pendubot",
    "FurutaSwingUp-v0": "furuta",
}
RECIPE_FOR_OTHER_IDS = "fast-ppo"


def make_agent(name: str | Recipe, seed: int | None = None, **overrides: Any) -> BaseAlgorithm:
    """An untrained SB3 agent with its env, built from a recipe.

    :param name: a key of `RECIPES`, a `Recipe`, or yours as "FILE.py:NAME". An env's id stands for its best
        recipe, which is `fast-ppo` for an id that is not ours
    :param seed: for the agent and its env
    :param overrides: fields of the recipe, or settings of its algorithm; see `Recipe.replace`. Here
        `env_kwargs` add to the recipe's own
    """
    return get_recipe(name, **overrides).build(seed)


def get_recipe(name: str | Recipe, /, **overrides: Any) -> Recipe:
    """The recipe that `make_agent` would build."""
    name = read_if_file(name)
    overrides = _adding_to_env_kwargs(overrides)
    if isinstance(name, Recipe):
        return name.replace(**overrides)
    if not isinstance(name, str):
        raise TypeError(f"expected an env's id, a recipe's name or a Recipe, got {name!r}")
    if name in baselines.RECIPES:
        return baselines.fitted(RECIPES[name], overrides)
    if name in RECIPES:
        return RECIPES[name].replace(**overrides)
    return _recipe_for_id(name, overrides)


def _adding_to_env_kwargs(overrides: dict[str, Any]) -> dict[str, Any]:
    """A dict of `env_kwargs` as dotted names, so that `ae-pixels` on a heavier pole still has its pixels."""
    if not isinstance(overrides.get("env_kwargs"), Mapping):
        return overrides
    overrides = dict(overrides)
    for name, value in overrides.pop("env_kwargs").items():
        if f"env_kwargs.{name}" in overrides:
            raise ValueError(f"env_kwargs.{name} is set twice: env_kwargs sets it too")
        overrides[f"env_kwargs.{name}"] = value
    return overrides


def _recipe_for_id(name: str, overrides: dict[str, Any]) -> Recipe:
    if ":" not in name and namespaced(plain_id(name)) not in gym.registry:
        close = difflib.get_close_matches(name, {*RECIPES, *map(plain_id, gym.registry)})
        hint = f"; did you mean {' or '.join(close)}?" if close else "."
        raise ValueError(f"there is no recipe or env {name!r}{hint} The recipes are {', '.join(RECIPES)}")
    env_id = find_env(name)
    if "env_id" in overrides:
        raise ValueError(f"the env is named twice, as {name} and as {overrides['env_id']}")
    recipe = get_recipe(BEST_RECIPES.get(env_id, RECIPE_FOR_OTHER_IDS), env_id=env_id, **overrides)
    check_episodes_end(recipe)
    return recipe
