"""Lets a compiled loop play the steps on which nothing ends, behind a `VecEnv` that need not see them.

The step that ends an episode goes through the `VecEnv` itself, so resets and monitors work as ever.
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from agents.batch.reporting import ReportingVecEnv
from agents.batch.vec_env import NativeVecEnv
from pendulum_envs.compiled import Stepper, stepper_for
from pendulum_envs.env import PendulumEnv
from pendulum_envs.interface import SimulatorInterface

_KNOWN_WRAPPERS = (Monitor, TimeLimit, OrderEnforcing, PassiveEnvChecker)  # their subclasses are not known


def _layers(env: gym.Env) -> list[gym.Env]:
    """The wrappers from the outside in, and last the env itself."""
    return [env, *_layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


class Collector:
    """It is the one place that knows how `TimeLimit` and `Monitor` count, and it keeps them up to date.

    :param cores: the bare envs, or one batch
    :param wrappers: those around each bare env
    """

    def __init__(self, cores: list[SimulatorInterface], wrappers: list[list[gym.Env]]) -> None:
        self._cores = cores
        self._limits: list[Any] = []
        self._monitors: list[tuple[int, Monitor]] = []
        for env, layers in enumerate(wrappers):
            self._limits += [layer for layer in layers if isinstance(layer, TimeLimit)]
            self._monitors += [(env, layer) for layer in layers if isinstance(layer, Monitor)]

    @classmethod
    def of(cls, env: VecEnv) -> "Collector | None":
        """None if anything in `env` might want to see every step."""
        flat = len(env.observation_space.shape or ()) == 1 and isinstance(env.action_space, spaces.Box)
        if env.render_mode == "human" or not flat:
            return None
        if type(env) is NativeVecEnv:
            return cls([env.batch], [])
        if type(env) is ReportingVecEnv:  # it needs only the steps on which an episode ends
            env = env.venv
        if type(env) is not DummyVecEnv:
            return None
        cores: list[SimulatorInterface] = []
        wrappers = []
        for *layers, core in map(_layers, env.envs):
            if type(core) is not PendulumEnv or any(type(layer) not in _KNOWN_WRAPPERS for layer in layers):
                return None
            cores.append(core)
            wrappers.append(layers)
        return cls(cores, wrappers)

    def stepper(self) -> Stepper:
        """For `try_step`. Take a new one for each run of steps: a callback may have changed a constant."""
        return stepper_for(self._cores)

    def room(self) -> float:
        """How many steps can pass before the one that a `TimeLimit` ends."""
        left = (limit._max_episode_steps - (limit._elapsed_steps or 0) for limit in self._limits)
        return min(left, default=math.inf) - 1

    def account_for(self, rewards: np.ndarray) -> None:
        """Tell the wrappers of the steps that were played: a row for each, with a column for each env."""
        for limit in self._limits:
            limit._elapsed_steps += len(rewards)
        for env, monitor in self._monitors:
            monitor.rewards += rewards[:, env].tolist()
            monitor.total_steps += len(rewards)
