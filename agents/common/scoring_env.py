"""The env that an agent is scored in, unless the caller names another."""

from typing import Any, TypedDict

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.reporting import find_reporter
from pendulum_envs import is_native
from pendulum_envs.tasks.base import STARTING
from pendulum_envs.tasks.building import changed_from_default

# These arguments shape a batch, its pictures or its training episodes, and not the plant.
_NOT_OF_THE_PLANT = {
    *("task", "num_envs", "vectorization_mode", "autoreset_mode"),
    *("render_mode", "render_size", "render_overlay"),
    *("starts", *STARTING, "duration", "default_duration", "max_episode_steps"),
}


class ScoringEnv(TypedDict):
    """A plain dict, so that SB3 stores it as JSON."""

    env_id: str
    env_kwargs: dict[str, Any]


def scoring_env_of(agent: Any) -> ScoringEnv | None:
    """A recipe's, for an agent in that recipe's env or in none. Otherwise the plant of the agent's env."""
    env = agent.get_env() if hasattr(agent, "get_env") else None
    if env is None:
        return getattr(agent, "scoring_env", None)
    return recipes_scoring_env(env) or _plant_of(env)


def recipes_scoring_env(env: VecEnv) -> ScoringEnv | None:
    """What `Recipe.make_env` noted on an env. None for any other env."""
    return getattr(find_reporter(env), "scoring_env", None)


def _plant_of(env: VecEnv) -> ScoringEnv | None:
    spec = env.get_attr("spec", [0])[0] if env.has_attr("spec") else None
    if spec is None or spec.id not in gym.registry:
        return None
    arguments = dict(spec.kwargs)
    if is_native(spec.id):  # constants may have been assigned since
        task = env.get_attr("task_as_given", [0])[0]
        constants = task.constants()
        for name in constants:
            arguments.pop(name, None)
        for name in changed_from_default(task, constants):
            arguments[name] = getattr(task, name)
    env_kwargs = {name: value for name, value in arguments.items() if name not in _NOT_OF_THE_PLANT}
    if gym.spec(spec.id).max_episode_steps is None and spec.max_episode_steps is not None:
        env_kwargs["max_episode_steps"] = spec.max_episode_steps  # or its episodes might never end
    return ScoringEnv(env_id=spec.id, env_kwargs=env_kwargs)
