"""Which env a policy plays in: what the caller asked for, filled in from the agent's own env."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from agents.common.scoring_env import recipes_scoring_env, scoring_env_of
from agents.evaluation.episodes import Wrap
from pendulum_envs import is_native, namespaced
from pendulum_envs.tasks.building import argument_names, build_task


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
        if wrapper is None:
            _refuse_wrapped_env(policy)
        env_id = scoring_env["env_id"]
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


def _ignored_arguments(env_id: str, env_kwargs: Mapping[str, Any]) -> list[str]:
    """Those that the env would refuse beside the others, such as `start_noise` with starts="anywhere"."""
    if not is_native(env_id):
        return []
    source = gym.spec(namespaced(env_id)).kwargs["task"]
    known = argument_names(build_task(source, {}))
    task = build_task(source, {name: value for name, value in env_kwargs.items() if name in known})
    return list(task.ignored_arguments())


def _refuse_wrapped_env(policy: Any) -> None:
    """An id cannot bring back the wrappers that a user put around an env."""
    env = policy.get_env()
    if env is None or recipes_scoring_env(env) is not None:
        return
    spec = env.get_attr("spec", [0])[0]
    expected = {"Monitor", *(wrapper.name for wrapper in gym.spec(spec.id).additional_wrappers)}
    added = [wrapper.name for wrapper in spec.additional_wrappers if wrapper.name not in expected]
    if added:
        raise ValueError(
            f"the agent's env is wrapped in {', '.join(added)}; pass wrapper= to put that around "
            f"{spec.id} again, or pass the id to play without it"
        )


def refuse_endless(env_kwargs: Mapping[str, Any], to_be: str) -> None:
    """`to_be` is what would be done with the episodes, such as "scored"."""
    if env_kwargs.get("max_episode_steps") == -1 and env_kwargs.get("duration") in (None, -1):
        raise ValueError(f"episodes that never end cannot be {to_be}; set max_episode_steps")
