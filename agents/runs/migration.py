"""Opens the run folders of release 0.1.0 as they were meant."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from agents.recipes.recipe import Recipe
from pendulum_envs import is_native, namespaced
from pendulum_envs.tasks.building import build_task


def _as_it_ran(env_id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that give, today, the env that these gave then."""
    spec = gym.spec(namespaced(env_id))
    of_the_task = {
        name: value for name, value in options.items() if name not in ("max_episode_steps", "render_mode")
    }
    task = build_task(spec.kwargs["task"], {"duration": spec.max_episode_steps} | of_the_task)
    kept = {name: value for name, value in options.items() if name not in task.ignored_arguments()}
    if kept.keys() & {"duration", "max_episode_steps"}:  # `duration` counted only with action repeat
        kept.pop("duration", None)
        calls = kept.get("max_episode_steps") or spec.max_episode_steps or -1
        kept["max_episode_steps"] = int(calls)
        if task.action_repeat > 1 and not 0 < calls < math.ceil(task.duration / task.action_repeat):
            kept["duration"] = int(task.duration)
    return kept


def without_ignored_options(recipe: Recipe) -> Recipe:
    """That release passed over some of an env's options, which now take effect or are refused."""
    if not is_native(recipe.env_id):
        return recipe
    scoring = _as_it_ran(recipe.env_id, recipe.env_kwargs)
    training = _as_it_ran(recipe.env_id, {**recipe.env_kwargs, **recipe.training_env_kwargs})
    training = {
        name: value for name, value in training.items() if name not in scoring or scoring[name] is not value
    }
    return dataclasses.replace(recipe, env_kwargs=scoring, training_env_kwargs=training)
