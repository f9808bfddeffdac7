"""Plays a policy without exploration, and keeps what really happened in each episode."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecTransposeImage

from agents.batch.vec_env import make_batch
from agents.planning.tracking import TrajectoryController
from pendulum_envs import is_native, namespaced
from pendulum_envs.tasks.base import Task

Wrap = Callable[[gym.Env], gym.Env]


@dataclass(frozen=True)
class Episode:
    """As the env itself had it, whatever a wrapper showed the policy. Arrays have a row for each step."""

    episode_return: float
    terminated: bool
    actions: np.ndarray
    # The rest is for our own envs only.
    task: Task | None = None  # with the constants that it ended with
    start: np.ndarray | None = None
    states: np.ndarray | None = None
    elapsed: int = 0  # steps of the physics
    lifted: bool = False  # whether a wrapper raised the pendulum by assigning its state


def as_batch_policy(policy: Any) -> Callable[[np.ndarray], np.ndarray]:
    """An agent, a policy or a function of one observation, as a deterministic function of many.

    Take a new one for each episode.
    """
    if not hasattr(policy, "predict") and not callable(policy):
        raise TypeError(f"the policy must be an agent or a function of an observation, got {policy!r}")
    if callable(getattr(policy, "reset", None)):
        policy.reset()
    if not hasattr(policy, "predict"):
        return lambda observations: np.array([policy(observation) for observation in observations])
    normaliser = policy.get_vec_normalize_env() if hasattr(policy, "get_vec_normalize_env") else None
    predict = getattr(policy, "predict_normalised", policy.predict)  # `load_run`'s would normalise again
    memory = None  # of a recurrent policy

    def act(observations: np.ndarray) -> np.ndarray:
        nonlocal memory
        inputs = normaliser.normalize_obs(observations) if normaliser else observations
        actions, memory = predict(inputs, state=memory, deterministic=True)
        return actions

    return act


def _channels_first(space: gym.Space) -> gym.Space:
    """As SB3 keeps a space that has images. Its `predict` takes them either way round."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict({key: _channels_first(part) for key, part in space.items()})
    if isinstance(space, gym.spaces.Box) and is_image_space(space):
        return space if is_image_space_channels_first(space) else VecTransposeImage.transpose_space(space)
    return space


def check_policy_fits(
    policy: Any, observation_space: gym.Space, action_space: gym.Space, env_id: str
) -> None:
    for name, space in (("observation_space", observation_space), ("action_space", action_space)):
        own = getattr(policy, name, space)
        if own != space and own != _channels_first(space):
            raise ValueError(f"the model is for another env: its {name} is {own}, but {env_id} has {space}")


def _checked(actions: np.ndarray, space: gym.Space, env_id: str) -> np.ndarray:
    if (shape := np.shape(actions)[1:]) != space.shape:
        raise ValueError(f"the policy's action has shape {shape}, but {env_id} takes {space}")
    return actions


def check_env_id(env_id: Any) -> None:
    if not isinstance(env_id, str):
        raise TypeError(
            f"env_id must be an id, with the env's arguments and any wrapper= after it; got {env_id}"
        )


def refuse_endless(env_kwargs: Mapping[str, Any], to_be: str) -> None:
    if env_kwargs.get("max_episode_steps") == -1 and "duration" not in env_kwargs:
        raise ValueError(f"episodes that never end cannot be {to_be}; set max_episode_steps")


def as_controller(policy: Any, env: gym.Env) -> Callable[[Any], Any]:
    """As `as_batch_policy`, for one episode of one env."""
    space, name = env.observation_space, env.spec.name if env.spec else "the env"
    check_policy_fits(policy, space, env.action_space, name)
    act = as_batch_policy(policy)
    return lambda observation: _checked(act(_stacked(space, [observation])), env.action_space, name)[0]


def step_through(policy: Any, env: gym.Env, seed: int) -> Iterator[float]:
    """One episode. Yields the return so far, from the start on."""
    act, (observation, _) = as_controller(policy, env), env.reset(seed=seed)
    total, over = 0.0, False
    yield total
    while not over:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, over = total + float(reward), terminated or truncated
        yield total


def _stacked(space: gym.Space, observations: list[Any]) -> Any:
    empty: Any = create_empty_array(space, len(observations))
    return concatenate(space, observations, empty)


class _Witness(gym.Wrapper):
    """Goes inside the user's wrapper, which may shape rewards, skip steps or end the episode early."""

    def __init__(self, env: gym.Env, native: bool) -> None:
        super().__init__(env)
        self._core: Any = env.unwrapped if native else None
        self._forget()

    def _forget(self) -> None:
        self._return, self._terminated, self._lifted = 0.0, False, False
        self._start: np.ndarray | None = None
        self._actions, self._states = list[Any](), list[np.ndarray]()

    def reset(self, **kwargs: Any) -> Any:
        self._forget()
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        if self._core and not self._actions:  # only now: a wrapper may set the state after its reset
            self._start = self._core.state
        elif self._core and (state := self._core.state).tobytes() != self._states[-1].tobytes():
            height = self._core.task_as_given.height
            self._lifted |= bool(height(state) > height(self._states[-1]))
        result = self.env.step(action)
        self._return, self._terminated = self._return + float(result[1]), self._terminated or result[2]
        self._actions.append(np.array(action))
        if self._core:
            self._states.append(self._core.state)
        return result

    def episode(self) -> Episode:
        if not self._actions:
            raise ValueError("the wrapper must wrap the env that it is given, and not its `unwrapped`")
        core, states = self._core, np.array(self._states)
        own = (core.task, self._start, states, core.elapsed, self._lifted) if core else ()
        return Episode(self._return, bool(self._terminated), np.array(self._actions), *own)


def _play_singles(
    policy: Any, env_id: str, envs: list[tuple[gym.Env, _Witness]], seed: int, starts: list[dict[str, Any]]
) -> list[Episode]:
    """Side by side, one for each of `starts`."""
    envs, first = envs[: len(starts)], envs[0][0]
    check_policy_fits(policy, first.observation_space, first.action_space, env_id)
    act, running = as_batch_policy(policy), set(range(len(envs)))
    observations = [env.reset(seed=seed + i, options=starts[i] or None)[0] for i, (env, _) in enumerate(envs)]
    space, episodes = first.observation_space, {}
    while running:
        actions = _checked(act(_stacked(space, observations)), first.action_space, env_id)
        for i in sorted(running):
            observations[i], _, terminated, truncated, _ = envs[i][0].step(actions[i])
            if terminated or truncated:
                episodes[i] = envs[i][1].episode()
                running.remove(i)
    return [episodes[i] for i in range(len(envs))]


def _play_batch(
    policy: Any, env_id: str, count: int, seed: int, starts: dict[str, Any], env_kwargs: dict[str, Any]
) -> list[Episode]:
    envs = make_batch(env_id, count, **env_kwargs)
    check_policy_fits(policy, envs.single_observation_space, envs.single_action_space, env_id)
    act, (observations, _) = as_batch_policy(policy), envs.reset(seed=seed, options=starts)
    first_states, tasks = envs.state, envs.get_attr("task")
    actions, states, running = [], [], np.ones(count, bool)
    returns, failed = np.zeros(count), np.zeros(count, bool)
    lengths, elapsed = np.zeros(count, int), np.zeros(count, int)
    while running.any():
        actions.append(_checked(act(observations), envs.single_action_space, env_id))
        observations, _, terminated, truncated, _ = envs.step(actions[-1])
        states.append(envs.state)
        if (ended := running & (terminated | truncated)).any():
            returns[ended], failed[ended] = envs.episode_return[ended], terminated[ended]
            lengths[ended], elapsed[ended], running[ended] = len(states), envs.elapsed[ended], False
    envs.close()
    all_actions, all_states = np.array(actions), np.array(states)
    return [
        Episode(
            float(returns[i]),
            bool(failed[i]),
            all_actions[:length, i],
            tasks[i],
            first_states[i],
            all_states[:length, i],
            int(elapsed[i]),
        )
        for i, length in enumerate(lengths)
    ]


def play(
    policy: Any,
    env_id: str,
    count: int,
    seed: int,
    starts: dict[str, np.ndarray],
    wrapper: Wrap | None,
    env_kwargs: dict[str, Any],
) -> list[Episode]:
    """One episode from each of the seeds `seed`, `seed + 1`, ... `starts` are reset options, a row each."""
    # These return their memory as a state. Others may keep it in themselves, so their episodes take turns.
    side_by_side = isinstance(policy, BaseAlgorithm | BasePolicy | TrajectoryController)
    if side_by_side and is_native(env_id) and not wrapper:
        return _play_batch(policy, env_id, count, seed, starts, env_kwargs)
    width = count if side_by_side else 1
    witnesses = [
        _Witness(gym.make(namespaced(env_id), **env_kwargs), is_native(env_id)) for _ in range(width)
    ]
    envs = [(wrapper(witness) if wrapper else witness, witness) for witness in witnesses]
    each = [{name: rows[i] for name, rows in starts.items()} for i in range(count)]
    try:
        return [
            episode
            for turn in range(math.ceil(count / width))
            for episode in _play_singles(policy, env_id, envs, seed + turn, each[turn : turn + width])
        ]
    finally:
        for env, _ in envs:
            env.close()
