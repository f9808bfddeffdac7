"""Turns the recipe in an earlier release's run folder into one that does the same today."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from agents.autoencoder.actor_critic import AEActorCritic
from agents.autoencoder.algorithm import AEStateWrapper
from agents.encoded.agent import EncodedAgent
from agents.recipes.recipe import Recipe
from pendulum_envs import is_native, namespaced
from pendulum_envs.tasks.building import build_task


def migrated(recipe: Recipe, release: str) -> Recipe:
    """`release` is the version that wrote the run."""
    if release not in ("0.1.0", "0.2.0"):
        return recipe
    recipe = _with_the_actor_critic(recipe)
    if not is_native(recipe.env_id):
        return recipe
    if release == "0.1.0":
        recipe = _without_ignored_options(recipe)
    return _with_the_held_actions(_with_the_given_length(recipe))


def _with_the_actor_critic(recipe: Recipe) -> Recipe:
    """`AEStateWrapper` used to be paper 1's agent itself, so that is what a user's subclass of it was."""
    algorithm = recipe.algorithm
    is_a_subclass = issubclass(algorithm, AEStateWrapper) and algorithm is not AEStateWrapper
    if not is_a_subclass or issubclass(algorithm, AEActorCritic | EncodedAgent):
        return recipe
    return dataclasses.replace(recipe, algorithm=type(algorithm.__name__, (algorithm, AEActorCritic), {}))


def _with_the_given_length(recipe: Recipe) -> Recipe:
    """A given `max_episode_steps` used to lift the id's own `duration`."""
    scoring = dict(recipe.env_kwargs)
    training = dict(recipe.training_env_kwargs)
    if _needs_no_duration(scoring):
        scoring["duration"] = -1
    if _needs_no_duration(scoring | training):
        training["duration"] = -1
    return dataclasses.replace(recipe, env_kwargs=scoring, training_env_kwargs=training)


def _needs_no_duration(options: Mapping[str, Any]) -> bool:
    calls = options.get("max_episode_steps")
    repeat = options.get("action_repeat", 1)
    if calls is None:
        return False
    if "duration" not in options:
        return repeat > 1
    return 0 < calls * repeat < options["duration"]  # the sooner of the two ended an episode


def _with_the_held_actions(recipe: Recipe) -> Recipe:
    """`action_repeat=1` used to count as not given, so a swing-up recipe held its actions all the same."""

    def without_a_repeat_of_1(options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name != "action_repeat" or value != 1}

    if recipe.env_kwargs.get("action_repeat", 1) != 1:
        return recipe
    return dataclasses.replace(
        recipe,
        env_kwargs=without_a_repeat_of_1(recipe.env_kwargs),
        training_env_kwargs=without_a_repeat_of_1(recipe.training_env_kwargs),
    )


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


def _without_ignored_options(recipe: Recipe) -> Recipe:
    """Release 0.1.0 passed over some of an env's options, which now take effect or are refused."""
    scoring = _as_it_ran(recipe.env_id, recipe.env_kwargs)
    training = _as_it_ran(recipe.env_id, {**recipe.env_kwargs, **recipe.training_env_kwargs})
    training = {
        name: value for name, value in training.items() if name not in scoring or scoring[name] is not value
    }
    return dataclasses.replace(recipe, env_kwargs=scoring, training_env_kwargs=training)
