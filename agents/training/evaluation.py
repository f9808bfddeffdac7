"""Scores a policy on fixed starts, with raw returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from agents.common.sb3_batch import is_native, make_batch
from pendulum_envs import namespaced
from pendulum_envs.checks import check_count
from pendulum_envs.tasks.base import Task

FIRST_SEED = 1_000_000  # far from the seeds that people train with
DEFAULT_EPISODES = 20
_CHANGE_THE_GOAL = {"max_episode_steps", "duration", "start_noise", "start_speed_noise", "upright_starts"}


@dataclass(frozen=True)
class Evaluation:
    """`successes` and `solved` are None without a goal: in another env, or with other starts or length."""

    returns: np.ndarray
    successes: np.ndarray | None
    solved: bool | None

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def solved_share(self) -> float | None:
        return None if self.successes is None else float(self.successes.mean())

    def __str__(self) -> str:
        text = f"return {self.mean_return:.1f} +- {self.returns.std():.1f} over {len(self.returns)} starts"
        if self.solved is None:
            return text
        return f"{text}; {self.solved_share:.0%} reach the goal: {'solved' if self.solved else 'not solved'}"


@dataclass(frozen=True)
class Episodes:
    """Side-by-side episodes. Arrays are indexed by step, then episode; they are valid up to `lengths`."""

    task: Task | None
    judged: bool  # whether the task's goal applies
    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    actions: np.ndarray
    states: np.ndarray  # after each step; empty without a task

    def evaluation(self) -> Evaluation:
        if self.task is None or not self.judged:
            return Evaluation(self.returns, None, None)
        successes = np.array(
            [
                not self.terminated[i] and self.task.succeeded(self.returns[i], self.states[:length, i])
                for i, length in enumerate(self.lengths)
            ]
        )
        return Evaluation(self.returns, successes, self.task.solved(self.returns, successes))


class _RawReturn(gym.Wrapper):
    """Goes inside the user's wrapper, which may scale or shape the rewards."""

    raw_return = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.raw_return += float(result[1])
        return result


def as_batch_policy(policy: Any) -> Callable[[np.ndarray], np.ndarray]:
    """An SB3 agent or policy, or a function of one observation, as a deterministic function of many."""
    if not hasattr(policy, "predict"):
        if not callable(policy):
            raise TypeError(f"the policy must be an agent or a function of an observation, got {policy!r}")
        return lambda observations: np.array([policy(observation) for observation in observations])
    normaliser = policy.get_vec_normalize_env() if hasattr(policy, "get_vec_normalize_env") else None
    memory = None  # of a recurrent policy

    def act(observations: np.ndarray) -> np.ndarray:
        nonlocal memory
        inputs = normaliser.normalize_obs(observations) if normaliser else observations
        actions, memory = policy.predict(inputs, state=memory, deterministic=True)
        return actions

    return act


def check_policy_fits(
    policy: Any, observation_space: gym.Space, action_space: gym.Space, env_id: str
) -> None:
    for name, space in (("observation_space", observation_space), ("action_space", action_space)):
        own = getattr(policy, name, space)
        if own != space:
            raise ValueError(f"the model is for another env: its {name} is {own}, but {env_id} has {space}")


def run_episodes(
    policy: Any,
    env_id: str,
    n_episodes: int | None = None,
    seed: int = FIRST_SEED,
    wrapper: Callable[[gym.Env], gym.Wrapper] | None = None,
    **env_kwargs: Any,
) -> Episodes:
    """Play one deterministic episode from each of the seeds `seed`, `seed + 1`, ..."""
    if env_kwargs.get("max_episode_steps") == -1:
        raise ValueError("episodes that never end cannot be scored; set max_episode_steps")
    task = make_batch(env_id, 1, **env_kwargs).task if is_native(env_id) else None
    if n_episodes is None:
        n_episodes = task.goal_starts if task else DEFAULT_EPISODES
    check_count("n_episodes", n_episodes)
    envs: VectorEnv
    if task and not wrapper:
        envs = make_batch(env_id, n_episodes, **env_kwargs)
    else:
        envs = gym.make_vec(
            namespaced(env_id),
            n_episodes,
            "sync",
            wrappers=[_RawReturn, wrapper] if wrapper else [],
            **env_kwargs,
        )
    check_policy_fits(policy, envs.single_observation_space, envs.single_action_space, env_id)
    act, (observations, _) = as_batch_policy(policy), envs.reset(seed=seed)
    returns, lengths = np.zeros(n_episodes), np.zeros(n_episodes, int)
    running, failed = np.ones(n_episodes, bool), np.zeros(n_episodes, bool)
    actions, states = [], []
    while running.any():
        actions.append(act(observations))
        if (shape := np.shape(actions[-1])[1:]) != envs.single_action_space.shape:
            raise ValueError(
                f"the policy's action has shape {shape}, but {env_id} takes {envs.single_action_space}"
            )
        observations, rewards, terminated, truncated, _ = envs.step(actions[-1])
        if task:
            states.append(envs.get_attr("state") if wrapper else envs.state)  # type: ignore[attr-defined]
        returns = np.where(running, envs.get_attr("raw_return") if wrapper else returns + rewards, returns)  # type: ignore[attr-defined]
        lengths += running
        failed |= terminated & running
        running &= ~(terminated | truncated)
    envs.close()
    judged = not env_kwargs.keys() & _CHANGE_THE_GOAL
    return Episodes(task, judged, returns, lengths, failed, np.array(actions), np.array(states))


def evaluate(
    policy: Any,
    env_id: str,
    n_episodes: int | None = None,
    seed: int = FIRST_SEED,
    wrapper: Callable[[gym.Env], gym.Wrapper] | None = None,
    **env_kwargs: Any,
) -> Evaluation:
    """Score an agent, or a function from one observation to one action, on the env's own goal.

    By default it plays as many starts as the goal is defined on. `wrapper` goes around each env, and
    `env_kwargs` are those of `gym.make`.
    """
    return run_episodes(policy, env_id, n_episodes, seed, wrapper, **env_kwargs).evaluation()
