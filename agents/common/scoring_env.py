"""The env that an agent is scored in, unless the caller names another."""

from typing import Any, TypedDict

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.save_util import is_json_serializable
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.reporting import find_reporter
from agents.common.wrappers import CUSTOM, HARMLESS, can_be_asked, wrapper_names, wrappers_of_each_env
from pendulum_envs import is_native
from pendulum_envs.tasks.base import STARTING
from pendulum_envs.tasks.building import changed_from_default

# These arguments shape a batch, its pictures or its training episodes, and not the plant.
_NOT_OF_THE_PLANT = {
    *("task", "num_envs", "vectorization_mode", "autoreset_mode"),
    *("render_mode", "render_size", "render_overlay"),
    *("starts", *STARTING, "duration", "default_duration", "max_episode_steps"),
}
_APPLIED_BY_THE_AGENT = ("VecNormalize", "VecTransposeImage")  # evaluation finds these by itself


class ScoringEnv(TypedDict):
    """A plain dict, so that SB3 stores it as JSON."""

    env_id: str
    env_kwargs: dict[str, Any]
    wrappers: list[str]  # that a user put around the env, and that its id does not bring back


def scoring_env_of(agent: Any) -> ScoringEnv | None:
    """A recipe's, for an agent in that recipe's env or in none. Otherwise the plant of the agent's env."""
    env = agent.get_env() if hasattr(agent, "get_env") else None
    if env is None:
        return getattr(agent, "scoring_env", None)
    return recipes_scoring_env(env) or _plant_of(env)


def note_scoring_env(agent: Any) -> None:
    """Keep it in an attribute, for a model file. An env's arguments may be anything, such as an open port."""
    env = agent.get_env()
    if env is not None and can_be_asked(env):
        scoring_env = scoring_env_of(agent)
        can_be_stored = recipes_scoring_env(env) is not None or is_json_serializable(scoring_env)
        vars(agent)["scoring_env"] = scoring_env if can_be_stored else None


def recipes_scoring_env(env: VecEnv) -> ScoringEnv | None:
    """What `Recipe.make_env` noted on an env. None for any other env."""
    return getattr(find_reporter(env), "scoring_env", None)


def _bare_spec(wrapper: gym.Wrapper, inner: gym.Env) -> EnvSpec | None:
    return inner.unwrapped.spec


def _spec_of(env: VecEnv) -> EnvSpec | None:
    """The first env's. A wrapper's own spec holds its arguments, which may not pickle out of a process."""
    if not can_be_asked(env):
        return None
    specs = wrappers_of_each_env(env, _bare_spec)[0]
    if specs:
        return specs[0]
    return env.get_attr("spec", [0])[0] if env.has_attr("spec") else None


def _plant_of(env: VecEnv) -> ScoringEnv | None:
    spec = _spec_of(env)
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
    registered = [wrapper.name for wrapper in gym.spec(spec.id).additional_wrappers]
    names = [name.removeprefix(CUSTOM) for name in wrapper_names(env) if name not in HARMLESS]
    wrappers = [name for name in names if name not in (*registered, *_APPLIED_BY_THE_AGENT)]
    return ScoringEnv(env_id=spec.id, env_kwargs=env_kwargs, wrappers=wrappers)
