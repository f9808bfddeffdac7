"""One step of a `VecEnv`: the ordinary way, or without building a dict for each env."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.common.sb3_batch import ArrayStep, NativeVecEnv, NativeWrapper

Info = dict[str, Any]


class Step(NamedTuple):
    observations: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: Sequence[Info]
    reporting: Sequence[int]  # the envs whose info may describe an episode
    cut_off: np.ndarray  # the envs that met their time limit
    final_observations: Any  # of those


class _InfosOnDemand(Sequence[Info]):
    """Those of the envs that ended cost little, and the others are rarely asked for."""

    def __init__(self, env: NativeVecEnv, step: ArrayStep) -> None:
        self._env, self._step, ended = env, step, step.ended
        few = step._replace(heights=step.heights[ended], steps=step.steps[ended], ended=np.arange(len(ended)))
        self._of_ended = dict(zip(ended.tolist(), env.infos(few), strict=True))

    @functools.cached_property
    def _all(self) -> list[Info]:
        return [self._of_ended.get(env, info) for env, info in enumerate(self._env.infos(self._step))]

    def __getitem__(self, index: Any) -> Any:
        return self._all[index] if isinstance(index, slice) else self._of_ended.get(index) or self._all[index]

    def __len__(self) -> int:
        return len(self._step.dones)


def has_fast_path(env: VecEnv) -> bool:
    """Not another wrapper, nor a subclass whose `step` might do more than `step_arrays`."""
    methods = ("step", "step_async", "step_wait")
    return any(
        isinstance(env, kind) and all(getattr(type(env), name) is getattr(kind, name) for name in methods)
        for kind in (NativeVecEnv, NativeWrapper)
    )


def step_plainly(env: VecEnv, actions: np.ndarray) -> Step:
    observations, rewards, dones, infos = env.step(actions)
    ended = np.flatnonzero(dones)
    cut_off = [i for i in ended if infos[i].get("TimeLimit.truncated") and "terminal_observation" in infos[i]]
    finals = [infos[i]["terminal_observation"] for i in cut_off]
    return Step(observations, rewards, dones, infos, range(len(infos)), np.array(cut_off, int), finals)


def step_fast(env: Any, actions: np.ndarray) -> Step:
    step = env.step_arrays(actions)
    infos, cut = _InfosOnDemand(env.unwrapped, step), ~step.terminated
    endings = step.ended.tolist(), step.ended[cut], step.final_observations[cut]
    return Step(step.observations, step.rewards.astype(np.float32), step.dones, infos, *endings)
