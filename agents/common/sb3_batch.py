"""The native batch as an SB3 `VecEnv`, with the episode statistics that `Monitor` would add."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvStepReturn,
    VecEnvWrapper,
)

from pendulum_envs import is_native, namespaced
from pendulum_envs.vector import PendulumVectorEnv


def make_batch(env_id: str, n_envs: int, **env_kwargs: Any) -> PendulumVectorEnv:
    if not is_native(env_id):
        raise ValueError(f"{env_id} is not a pendulum_envs id, so it has no native batch")
    batch = gym.make_vec(namespaced(env_id), n_envs, "vector_entry_point", **env_kwargs)
    assert isinstance(batch, PendulumVectorEnv)
    return batch


def make_vec_env(env_id: str, n_envs: int = 1, seed: int | None = None, **env_kwargs: Any) -> "NativeVecEnv":
    """`n_envs` copies of one of our envs for SB3. `env_kwargs` are those of `gym.make`."""
    env = NativeVecEnv(make_batch(env_id, n_envs, autoreset_mode=AutoresetMode.DISABLED, **env_kwargs))
    if seed is not None:
        env.seed(seed)
        env.action_space.seed(seed)
    return env


class ArrayStep(NamedTuple):
    """A step without a dict for each env."""

    observations: np.ndarray  # of the new episode, where one ended
    rewards: np.ndarray
    dones: np.ndarray
    heights: np.ndarray
    steps: np.ndarray
    ended: np.ndarray  # the numbers of those envs; what follows has an entry for each of them
    terminated: np.ndarray
    final_observations: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray


class NativeVecEnv(VecEnv):
    """Gives what `DummyVecEnv` over monitored single envs gives."""

    def __init__(self, batch: PendulumVectorEnv) -> None:
        self.batch = batch
        self._started = time.time()
        self._skipped = np.zeros(batch.num_envs, np.int64)  # steps that `restart` counted as used
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)
        self.metadata = dict(batch.metadata)

    def reset(self) -> np.ndarray:
        observations, info = self.batch.reset(
            seed=self._seeds, options=self._options if any(self._options) else None
        )
        self._note_starts(np.arange(self.num_envs), info["height"])
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_arrays(self, actions: np.ndarray) -> ArrayStep:
        observations, rewards, terminated, truncated, info = self.batch.step(actions)
        dones, steps = terminated | truncated, info["step"]
        ended = dones.nonzero()[0]
        if not len(ended):
            return ArrayStep(
                observations,
                rewards,
                dones,
                info["height"],
                steps,
                ended,
                dones[:0],
                observations[:0],
                rewards[:0],
                ended,
            )
        returns, lengths = self.batch.episode_return[ended], steps[ended] - self._skipped[ended]
        endings = terminated[ended], observations[ended], returns, lengths
        observations[ended] = self.restart(ended)
        return ArrayStep(observations, rewards, dones, info["height"], steps, ended, *endings)

    def infos(self, step: ArrayStep) -> list[dict[str, Any]]:
        """As `step` gives them."""
        infos = [
            {"height": height, "step": count, "TimeLimit.truncated": False}
            for height, count in zip(step.heights.tolist(), step.steps.tolist())  # noqa: B905
        ]
        if len(step.ended):
            seconds = round(time.time() - self._started, 6)
            for place, env in enumerate(step.ended.tolist()):
                total, length = round(step.returns[place].item(), 6), step.lengths[place].item()
                infos[env]["TimeLimit.truncated"] = not step.terminated[place]
                infos[env]["terminal_observation"] = step.final_observations[place]
                infos[env]["episode"] = {"r": total, "l": length, "t": seconds}
        return infos

    def restart(
        self, envs: np.ndarray, states: Any = None, goals: Any = None, elapsed: Any = None
    ) -> np.ndarray:
        """Start new episodes in some envs, and return their observations. See `PendulumVectorEnv.restart`."""
        options = {name: value for name, value in (("state", states), ("goal", goals)) if value is not None}
        observations, heights = self.batch.restart(envs, elapsed, **options)
        self._note_starts(envs, heights, elapsed)
        return observations

    def _note_starts(self, envs: np.ndarray, heights: np.ndarray, elapsed: Any = None) -> None:
        self._skipped[envs] = 0 if elapsed is None else elapsed
        for env, height in zip(np.asarray(envs).tolist(), heights.tolist(), strict=True):
            self.reset_infos[env] = {"height": height, "step": 0}

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step = self.step_arrays(self._actions)
        return step.observations, step.rewards.astype(np.float32), step.dones, self.infos(step)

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


class NativeWrapper(VecEnvWrapper):
    """Goes directly around a native batch, and changes its `step_arrays` instead of its `step`."""

    venv: NativeVecEnv

    def __init__(self, venv: VecEnv) -> None:
        if type(venv) is not NativeVecEnv:
            raise TypeError(
                f"{type(self).__name__} goes directly around agents.make_vec_env, not {type(venv).__name__}"
            )
        super().__init__(venv)

    def reset(self) -> np.ndarray:
        return self.venv.reset()

    def step_arrays(self, actions: np.ndarray) -> ArrayStep:
        return self.venv.step_arrays(actions)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step = self.step_arrays(self._actions)
        return step.observations, step.rewards.astype(np.float32), step.dones, self.venv.infos(step)
