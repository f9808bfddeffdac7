"""Changes to the env under a run's policy, which `evaluate` and `watch` take."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym

from agents.evaluation.env_choice import filled_in
from agents.recipes.recipe import Recipe
from pendulum_envs import namespaced

_AS_IN_TRAIN = "env_kwargs."


def env_names(*groups: Iterable[str]) -> list[str]:
    """The names in these groups, as the env has them. No two may be the same."""
    names = [name.removeprefix(_AS_IN_TRAIN) for group in groups for name in group]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{name} is set twice")
    return names


def changed_env_kwargs(recipe: Recipe, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The run's own arguments of `gym.make`, with changes that leave the policy's spaces as they are."""
    changes = dict(zip(env_names(changes), changes.values(), strict=True))
    if "render_mode" in changes:
        raise ValueError("render_mode cannot be set: the command chooses it")
    if changes:
        _check_spaces_stay(recipe, changes)
    return _env_kwargs(recipe, changes)


def _check_spaces_stay(recipe: Recipe, changes: Mapping[str, Any]) -> None:
    trained = _spaces(recipe, {})
    changed = _spaces(recipe, changes)
    for kind in trained:
        if changed[kind] != trained[kind]:
            names = ", ".join(_names_that_change(recipe, changes, trained))
            raise ValueError(
                f"{names} would change the {kind} space, so the policy would have to be trained anew"
            )


def _env_kwargs(recipe: Recipe, changes: Mapping[str, Any]) -> dict[str, Any]:
    changed = recipe.replace(**{_AS_IN_TRAIN + name: value for name, value in changes.items()})
    names = {name.partition(".")[0] for name in changes}  # a dotted name reaches into a dict
    return filled_in(recipe.env_id, {name: changed.env_kwargs[name] for name in names}, recipe.env_kwargs)


def _spaces(recipe: Recipe, changes: Mapping[str, Any]) -> dict[str, gym.Space]:
    env = gym.make(namespaced(recipe.env_id), **_env_kwargs(recipe, changes))
    env.close()
    return {"observation": env.observation_space, "action": env.action_space}


def _names_that_change(recipe: Recipe, changes: Mapping[str, Any], spaces: dict[str, gym.Space]) -> list[str]:
    """Those of the changes that give other spaces by themselves; all, if none does."""
    names = []
    for name, value in changes.items():
        with contextlib.suppress(ValueError, TypeError):  # it may need one of the others
            if _spaces(recipe, {name: value}) != spaces:
                names.append(name)
    return names or list(changes)
