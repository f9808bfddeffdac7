"""Which env a policy plays in: what the caller asked for, filled in from the agent's own env."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.common.scoring_env import ScoringEnv, scoring_env_of
from agents.evaluation.episodes import Wrap
from pendulum_envs import is_native, namespaced
from pendulum_envs.tasks.building import argument_names, build_task

_LENGTHS = {"duration", "max_episode_steps"}


def choose_env(
    policy: Any, env_id: str | None, wrapper: Wrap | None, env_kwargs: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The id and the arguments of `gym.make`. Only `randomize` and `render_mode` are never filled in."""
    if isinstance(policy, str | Path):
        raise TypeError(f"the policy must be an agent or a function; load_run opens a run, such as {policy}")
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
            _check_can_be_made_again(scoring_env, env_kwargs)
    if scoring_env is None or _registered_id(env_id) != _registered_id(scoring_env["env_id"]):
        return env_id, dict(env_kwargs)
    trained_with = {name: value for name, value in scoring_env["env_kwargs"].items() if name != "randomize"}
    return env_id, filled_in(env_id, env_kwargs, trained_with)


def filled_in(env_id: str, given: Mapping[str, Any], trained_with: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that were given, and those of the training that do not clash with them."""
    inherited = dict(trained_with)
    clashing = {"render_mode", *(given.get("randomize") or ())}
    if given.keys() & _LENGTHS:  # the caller says how long an episode is
        clashing |= _LENGTHS
    if inherited.get("randomize"):  # a constant that is given is no longer drawn
        ranges = inherited["randomize"]
        inherited["randomize"] = {name: ranges[name] for name in ranges if name not in given}
    if inherited:
        clashing.update(_ignored_arguments(env_id, inherited | dict(given)))
    return {name: value for name, value in inherited.items() if name not in clashing} | dict(given)


def _check_can_be_made_again(scoring_env: ScoringEnv, env_kwargs: Mapping[str, Any]) -> None:
    """An id cannot bring back the wrappers that a user put around an env."""
    env_id = scoring_env["env_id"]
    if scoring_env["wrappers"]:
        raise ValueError(
            f"the agent's env is wrapped in {', '.join(scoring_env['wrappers'])}; pass wrapper= to put that "
            f"around {env_id} again, or pass the id to play without it"
        )
    spec = gym.registry.get(_registered_id(env_id))
    has_a_limit = "max_episode_steps" in {*scoring_env["env_kwargs"], *env_kwargs}
    if spec is not None and spec.max_episode_steps is None and not has_a_limit:
        raise ValueError(f"{env_id} has no time limit of its own; pass max_episode_steps")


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


def refuse_endless(env_kwargs: Mapping[str, Any], to_be: str) -> None:
    """`to_be` is what would be done with the episodes, such as "scored"."""
    if env_kwargs.get("max_episode_steps") == -1 and env_kwargs.get("duration") in (None, -1):
        raise ValueError(f"episodes that never end cannot be {to_be}; set max_episode_steps")
