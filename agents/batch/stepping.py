"""Takes a `Step` in any `VecEnv`, by the fastest way that skips none of its code."""

import functools
from collections.abc import Callable

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.step import Step
from agents.batch.vec_env import ArrayVecEnv

_STEP_METHODS = ("step", "step_async", "step_wait")


def step_function(env: VecEnv, editable_infos: bool) -> Callable[[np.ndarray], Step]:
    """A function from actions to a `Step`. With `editable_infos` its infos are always a plain list."""
    if editable_infos or not isinstance(env, ArrayVecEnv):
        return functools.partial(_step, env)
    overrides_step = any(getattr(type(env), name) is not getattr(ArrayVecEnv, name) for name in _STEP_METHODS)
    return functools.partial(_step, env) if overrides_step else env.step_arrays


def _step(env: VecEnv, actions: np.ndarray) -> Step:
    observations, rewards, dones, infos = env.step(actions)
    ended = np.flatnonzero(dones)
    cut_off = [i for i in ended if infos[i].get("TimeLimit.truncated") and "terminal_observation" in infos[i]]
    final_observations = [infos[i]["terminal_observation"] for i in cut_off]
    return Step(observations, rewards, dones, infos, ended, np.array(cut_off, int), final_observations)
