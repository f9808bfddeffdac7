"""Plays a policy without exploration, and keeps what really happened in each episode."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from agents.batch.vec_env import make_batch
from agents.common.normalised import plain_agent
from agents.evaluation.policies import (
    as_batch_policy,
    as_controller,
    check_actions,
    check_policy_fits,
    provide_normalisation,
    stacked,
)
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
    side_by_side = isinstance(plain_agent(policy), BaseAlgorithm | BasePolicy | TrajectoryController)
    if side_by_side and is_native(env_id) and not wrapper:
        return _play_batch(policy, env_id, count, seed, starts, env_kwargs)
    width = count if side_by_side else 1
    recorders = [_Recorder(gym.make(namespaced(env_id), **env_kwargs), env_id) for _ in range(width)]
    envs = [wrapper(recorder) if wrapper else recorder for recorder in recorders]
    options = [{name: rows[number] for name, rows in starts.items()} for number in range(count)]
    episodes = []
    try:
        for turn in range(math.ceil(count / width)):
            _play_side_by_side(policy, env_id, envs, seed + turn, options[turn : turn + width])
            episodes += [recorder.episode() for recorder in recorders]
    finally:
        for env in envs:
            env.close()
    return episodes


def step_through(policy: Any, env: gym.Env, seed: int) -> Iterator[float]:
    """One episode. Yields the return so far, from the start on."""
    act = as_controller(policy, env)
    observation, _ = env.reset(seed=seed)
    total = 0.0
    yield total
    while True:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total += float(reward)
        yield total
        if terminated or truncated:
            return


class _Recorder(gym.Wrapper):
    """Goes inside the user's wrapper, which may shape rewards, skip steps or end the episode early."""

    def __init__(self, env: gym.Env, env_id: str) -> None:
        super().__init__(env)
        self._pendulum: Any = env.unwrapped if is_native(env_id) else None
        self._forget()

    def _forget(self) -> None:
        self._return = 0.0
        self._terminated = False
        self._lifted = False
        self._start: np.ndarray | None = None
        self._actions: list[np.ndarray] = []
        self._states: list[np.ndarray] = []

    def reset(self, **kwargs: Any) -> Any:
        self._forget()
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        if self._pendulum:
            self._note_state_before_step()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(reward)
        self._terminated |= bool(terminated)
        self._actions.append(np.array(action))
        if self._pendulum:
            self._states.append(self._pendulum.state)
        return observation, reward, terminated, truncated, info

    def _note_state_before_step(self) -> None:
        """A wrapper may have assigned it, after its reset or after the last step."""
        state = self._pendulum.state
        if not self._actions:
            self._start = state
        elif state.tobytes() != self._states[-1].tobytes():
            height = self._pendulum.task_as_given.height
            self._lifted |= bool(height(state) > height(self._states[-1]))

    def episode(self) -> Episode:
        if not self._actions:
            raise ValueError("the wrapper must wrap the env that it is given, and not its `unwrapped`")
        if not self._pendulum:
            return Episode(self._return, self._terminated, np.array(self._actions))
        return Episode(
            self._return,
            self._terminated,
            np.array(self._actions),
            task=self._pendulum.task,
            start=self._start,
            states=np.array(self._states),
            elapsed=self._pendulum.elapsed,
            lifted=self._lifted,
        )


def _play_side_by_side(
    policy: Any, env_id: str, envs: list[gym.Env], seed: int, options: list[dict[str, Any]]
) -> None:
    """One episode in each env, with one call of the policy for each step of them all."""
    observation_space = envs[0].observation_space
    action_space = envs[0].action_space
    for env in envs:
        provide_normalisation(policy, env)
    check_policy_fits(policy, observation_space, action_space, env_id)
    act = as_batch_policy(policy)
    observations = [env.reset(seed=seed + i, options=options[i] or None)[0] for i, env in enumerate(envs)]
    running = set(range(len(envs)))
    while running:
        actions = act(stacked(observation_space, observations))
        check_actions(actions, action_space, env_id)
        for i in sorted(running):
            observations[i], _, terminated, truncated, _ = envs[i].step(actions[i])
            if terminated or truncated:
                running.remove(i)


def _play_batch(
    policy: Any, env_id: str, count: int, seed: int, starts: dict[str, Any], env_kwargs: dict[str, Any]
) -> list[Episode]:
    """The same in a native batch. An env that has ended steps on, unseen, until the last one has."""
    envs = make_batch(env_id, count, **env_kwargs)
    provide_normalisation(policy, None)
    check_policy_fits(policy, envs.single_observation_space, envs.single_action_space, env_id)
    act = as_batch_policy(policy)
    observations, _ = envs.reset(seed=seed, options=starts)
    first_states = envs.state
    tasks = envs.get_attr("task")
    actions = []
    states = []
    running = np.ones(count, bool)
    returns = np.zeros(count)
    failed = np.zeros(count, bool)
    lengths = np.zeros(count, int)
    elapsed = np.zeros(count, int)
    while running.any():
        actions.append(act(observations))
        check_actions(actions[-1], envs.single_action_space, env_id)
        observations, _, terminated, truncated, _ = envs.step(actions[-1])
        states.append(envs.state)
        ended = running & (terminated | truncated)
        if ended.any():
            returns[ended] = envs.episode_return[ended]
            failed[ended] = terminated[ended]
            lengths[ended] = len(states)
            elapsed[ended] = envs.elapsed[ended]
            running[ended] = False
    envs.close()
    all_actions = np.array(actions)
    all_states = np.array(states)
    return [
        Episode(
            float(returns[i]),
            bool(failed[i]),
            all_actions[:length, i],
            task=tasks[i],
            start=first_states[i],
            states=all_states[:length, i],
            elapsed=int(elapsed[i]),
        )
        for i, length in enumerate(lengths)
    ]
