"""Which env a policy plays in: what the caller asked for, filled in from the agent's own env."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from agents.common.scoring_env import recipes_scoring_env, scoring_env_of
from agents.common.wrappers import CUSTOM, HARMLESS, wrapper_names
from agents.evaluation.episodes import Wrap
from pendulum_envs import is_native, namespaced
from pendulum_envs.tasks.building import argument_names, build_task

_APPLIED_BY_THE_AGENT = ("VecNormalize", "VecTransposeImage")  # see `as_batch_policy`, and SB3's `predict`


def choose_env(
    policy: Any, env_id: str | None, wrapper: Wrap | None, env_kwargs: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The id and the arguments of `gym.make`. Only `randomize` and `render_mode` are never filled in."""
    if not isinstance(env_id, str | None):
        raise TypeError(
            f"env_id must be an id, with the env's arguments and any wrapper= after it; got {env_id}"
        )
    scoring_env = scoring_env_of(policy)
    if env_id is None:
        if scoring_env is None:
            raise ValueError("this policy does not know which env it is for; pass the env's id")
        env_id = scoring_env["env_id"]
        if wrapper is None:
            _refuse_wrapped_env(policy, env_id)
            if _lacks_a_time_limit(env_id, {**scoring_env["env_kwargs"], **env_kwargs}):
                raise ValueError(f"{env_id} has no time limit of its own; pass max_episode_steps")
    if scoring_env is None or _registered_id(env_id) != _registered_id(scoring_env["env_id"]):
        return env_id, dict(env_kwargs)
    inherited = dict(scoring_env["env_kwargs"])
    for name in ("randomize", "render_mode", *(env_kwargs.get("randomize") or ())):
        inherited.pop(name, None)
    if env_kwargs.keys() & {"duration", "max_episode_steps"}:  # the caller says how long an episode is
        inherited.pop("duration", None)
        inherited.pop("max_episode_steps", None)
    for name in _ignored_arguments(env_id, inherited | dict(env_kwargs)):
        inherited.pop(name, None)
    return env_id, inherited | dict(env_kwargs)


def _registered_id(env_id: str) -> str:
    """Without the module that registers it."""
    return namespaced(env_id.rpartition(":")[2])


def _lacks_a_time_limit(env_id: str, env_kwargs: Mapping[str, Any]) -> bool:
    spec = gym.registry.get(_registered_id(env_id))
    return spec is not None and spec.max_episode_steps is None and "max_episode_steps" not in env_kwargs


def _ignored_arguments(env_id: str, env_kwargs: Mapping[str, Any]) -> list[str]:
    """Those that the env would refuse beside the others, such as `start_noise` with starts="anywhere"."""
    if not is_native(env_id):
        return []
    source = gym.spec(namespaced(env_id)).kwargs["task"]
    known = argument_names(build_task(source, {}))
    task = build_task(source, {name: value for name, value in env_kwargs.items() if name in known})
    return list(task.ignored_arguments())


def _refuse_wrapped_env(policy: Any, env_id: str) -> None:
    """An id cannot bring back the wrappers that a user put around an env."""
    env = policy.get_env()
    if env is None or recipes_scoring_env(env) is not None:
        return
    registered = {wrapper.name for wrapper in gym.spec(env_id).additional_wrappers}
    names = [name.removeprefix(CUSTOM) for name in wrapper_names(env) if name not in HARMLESS]
    added = [name for name in names if name not in {*registered, *_APPLIED_BY_THE_AGENT}]
    if added:
        raise ValueError(
            f"the agent's env is wrapped in {', '.join(added)}; pass wrapper= to put that around "
            f"{env_id} again, or pass the id to play without it"
        )


def refuse_endless(env_kwargs: Mapping[str, Any], to_be: str) -> None:
    """`to_be` is what would be done with the episodes, such as "scored"."""
    if env_kwargs.get("max_episode_steps") == -1 and env_kwargs.get("duration") in (None, -1):
        raise ValueError(f"episodes that never end cannot be {to_be}; set max_episode_steps")
