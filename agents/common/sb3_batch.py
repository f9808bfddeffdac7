"""The native batch as an SB3 `VecEnv`, with the episode statistics that `Monitor` would add."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from pendulum_envs import namespaced
from pendulum_envs.engine.kernels import RETURN
from pendulum_envs.interface import reset_options
from pendulum_envs.vector import PendulumVectorEnv


def is_native(env_id: str) -> bool:
    """Whether the id is one of ours, or a task that was registered with `register_task`."""
    spec = gym.registry.get(namespaced(env_id))
    return spec is not None and str(spec.vector_entry_point).startswith(PendulumVectorEnv.__module__)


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
    return env


class NativeVecEnv(VecEnv):
    """Gives what `DummyVecEnv` over monitored single envs gives."""

    def __init__(self, batch: PendulumVectorEnv) -> None:
        self.batch = batch
        self._started = time.time()
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)
        self.metadata = dict(batch.metadata)

    def reset(self) -> np.ndarray:
        simulator = self.batch.simulator
        given = [reset_options(options, "state").get("state") for options in self._options]
        states = {
            env: simulator.checked_states(state, 1) for env, state in enumerate(given) if state is not None
        }
        self._restart(np.ones(self.num_envs, bool), self._seeds)
        for env, state in states.items():
            simulator.set_states(np.array([env]), state)
        self._reset_seeds()
        self._reset_options()
        return simulator.observations(simulator.everyone)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.batch.step(self._actions)
        dones = terminated | truncated
        infos = [
            {"height": height, "step": step, "TimeLimit.truncated": False}
            for height, step in zip(info["height"].tolist(), info["step"].tolist())  # noqa: B905
        ]
        ended = dones.nonzero()[0]
        if len(ended):
            returns, seconds = self.batch.simulator.read(ended, RETURN), round(time.time() - self._started, 6)
            for env, total, last in zip(ended.tolist(), returns.tolist(), observations[ended], strict=True):
                infos[env]["TimeLimit.truncated"] = not terminated[env]
                infos[env]["terminal_observation"] = last
                infos[env]["episode"] = {"r": round(total, 6), "l": infos[env]["step"], "t": seconds}
            observations = self._restart(dones)
        return observations, rewards.astype(np.float32), dones, infos

    def _restart(self, mask: np.ndarray, seeds: list[int | None] | None = None) -> np.ndarray:
        observations, info = self.batch.reset(seed=seeds, options={"reset_mask": mask})
        for env, height in zip(mask.nonzero()[0].tolist(), info["height"][mask].tolist(), strict=True):
            self.reset_infos[env] = {"height": height, "step": 0}
        return observations

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.batch.render() or [None] * self.num_envs

    def render(self, mode: str | None = None) -> np.ndarray | None:
        return None if self.render_mode == "human" else super().render(mode)  # a window shows every step

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = getattr(self.batch, f"single_{attr_name}" if attr_name.endswith("_space") else attr_name)
        return [value[env] if attr_name == "state" else value for env in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name != "state":
            raise AttributeError(f"only `state` can be set; pass {attr_name} to make_vec_env instead")
        simulator = self.batch.simulator
        simulator.set_states(simulator.everyone[list(self._get_indices(indices))], value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        raise AttributeError(f"a native batch has no separate envs to call {method_name} on; use `.batch`")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
