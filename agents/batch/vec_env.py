"""The native batch as an SB3 `VecEnv`, with the episode statistics that `Monitor` would add."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvStepReturn,
    VecEnvWrapper,
)

from agents.batch.reporting import Episode, EpisodeReporter
from agents.batch.step import LazyInfos, Step
from pendulum_envs import is_native, namespaced
from pendulum_envs.vector import PendulumVectorEnv


def make_batch(env_id: str, n_envs: int, **env_kwargs: Any) -> PendulumVectorEnv:
    """The Gymnasium `VectorEnv` of one of our ids."""
    if not is_native(env_id):
        raise ValueError(f"{env_id} is not a pendulum_envs id, so it has no native batch")
    batch = gym.make_vec(namespaced(env_id), n_envs, "vector_entry_point", **env_kwargs)
    assert isinstance(batch, PendulumVectorEnv)
    return batch


def make_vec_env(env_id: str, n_envs: int = 1, seed: int | None = None, **env_kwargs: Any) -> "NativeVecEnv":
    """Many copies of one of our envs, stepped together, as an SB3 `VecEnv`.

    :param env_id: one of our ids, or one that was given to `register_task`
    :param n_envs: how many copies
    :param seed: the first copy's; the others get the numbers that follow
    :param env_kwargs: the env's arguments, as for `gym.make`
    """
    env = NativeVecEnv(make_batch(env_id, n_envs, autoreset_mode=AutoresetMode.DISABLED, **env_kwargs))
    if seed is not None:
        env.seed(seed)
        env.action_space.seed(seed)
    return env


class Outcome(NamedTuple):
    """What Gymnasium's `step` returns for a batch, before any env is restarted."""

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, np.ndarray]


class ArrayVecEnv(EpisodeReporter):
    """Steps in arrays: `advance`, report the episodes that ended, and start the `next_episodes`."""

    @abstractmethod
    def advance(self, actions: np.ndarray) -> Outcome:
        """Step every env, and restart none."""

    @abstractmethod
    def next_episodes(self, envs: np.ndarray, final_observations: np.ndarray) -> np.ndarray:
        """Restart the `envs` whose episodes have ended, and return their first observations."""

    @abstractmethod
    def episodes_of(self, envs: np.ndarray, steps: np.ndarray) -> list[Episode]:
        """What `Monitor` would say of these envs, which have counted so many `steps`."""

    def step_arrays(self, actions: np.ndarray) -> Step:
        """As `step`, but an info is built only when someone reads it."""
        observations, rewards, terminated, truncated, info = self.advance(actions)
        dones = terminated | truncated
        ended = dones.nonzero()[0]
        infos = LazyInfos(info["height"], info["step"])
        rewards = rewards.astype(np.float32)
        if not len(ended):
            return Step(observations, rewards, dones, infos, ended, ended, observations[:0])
        final_observations = observations[ended]
        timed_out = ~terminated[ended]
        episodes = self.episodes_of(ended, info["step"][ended])
        infos.add_endings(ended, timed_out, final_observations, episodes)
        self.report(episodes)
        observations[ended] = self.next_episodes(ended, final_observations)
        cut_off = ended[timed_out]
        return Step(observations, rewards, dones, infos, ended, cut_off, final_observations[timed_out])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step = self.step_arrays(self._actions)
        return step.observations, step.rewards, step.dones, list(step.infos)


class NativeVecEnv(ArrayVecEnv):
    """Gives what `DummyVecEnv` over monitored single envs gives."""

    def __init__(self, batch: PendulumVectorEnv) -> None:
        self.batch = batch
        self._started = time.time()
        self._skipped = np.zeros(batch.num_envs, np.int64)  # steps that `restart` counted as used
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)
        self.metadata = dict(batch.metadata)

    def reset(self) -> np.ndarray:
        options = self._options if any(self._options) else None
        observations, info = self.batch.reset(seed=self._seeds, options=options)
        self._note_starts(np.arange(self.num_envs), info["height"])
        self._reset_seeds()
        self._reset_options()
        return observations

    def advance(self, actions: np.ndarray) -> Outcome:
        return Outcome(*self.batch.step(actions))

    def next_episodes(self, envs: np.ndarray, final_observations: np.ndarray) -> np.ndarray:
        return self.restart(envs)

    def episodes_of(self, envs: np.ndarray, steps: np.ndarray) -> list[Episode]:
        returns = self.batch.episode_return[envs].tolist()
        lengths = (steps - self._skipped[envs]).tolist()
        seconds = round(time.time() - self._started, 6)
        return [
            {"r": round(total, 6), "l": length, "t": seconds}
            for total, length in zip(returns, lengths, strict=True)
        ]

    def restart(
        self,
        envs: np.ndarray,
        states: ArrayLike | None = None,
        goals: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
    ) -> np.ndarray:
        """Start new episodes in some envs, and return their observations.

        :param envs: their numbers
        :param states: a start for each; by default they draw their own
        :param goals: a goal for each, where the task has goals
        :param elapsed: for each, the calls of `step` that count as used up already
        """
        options = {name: value for name, value in (("state", states), ("goal", goals)) if value is not None}
        observations, heights = self.batch.restart(envs, elapsed, **options)
        self._note_starts(envs, heights, elapsed)
        return observations

    def _note_starts(self, envs: np.ndarray, heights: np.ndarray, elapsed: ArrayLike | None = None) -> None:
        self._skipped[envs] = 0 if elapsed is None else elapsed
        for env, height in zip(np.asarray(envs).tolist(), heights.tolist(), strict=True):
            self.reset_infos[env] = {"height": height, "step": 0}

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.batch.render() or [None] * self.num_envs

    def render(self, mode: str | None = None) -> np.ndarray | None:
        return None if self.render_mode == "human" else super().render(mode)  # a window shows every step

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.batch.get_attr_of(self._get_indices(indices), attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        envs = list(self._get_indices(indices))
        a_row_each = attr_name == "state" and np.ndim(value) == 2
        self.batch.set_attr_of(envs, attr_name, value if a_row_each else [value] * len(envs))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        return self.batch.call_of(self._get_indices(indices), method_name, *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


class NativeWrapper(ArrayVecEnv, VecEnvWrapper):
    """Goes directly around a native batch. A subclass overrides `advance`, `next_episodes` or both."""

    venv: NativeVecEnv

    def __init__(self, venv: VecEnv) -> None:
        if type(venv) is not NativeVecEnv:
            raise TypeError(
                f"{type(self).__name__} goes directly around agents.make_vec_env, not {type(venv).__name__}"
            )
        super().__init__(venv)

    def reset(self) -> np.ndarray:
        return self.venv.reset()

    def advance(self, actions: np.ndarray) -> Outcome:
        return self.venv.advance(actions)

    def next_episodes(self, envs: np.ndarray, final_observations: np.ndarray) -> np.ndarray:
        return self.venv.next_episodes(envs, final_observations)

    def episodes_of(self, envs: np.ndarray, steps: np.ndarray) -> list[Episode]:
        return self.venv.episodes_of(envs, steps)
