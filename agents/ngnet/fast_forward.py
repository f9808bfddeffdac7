"""Compiled episodes on our own envs.

The compiled loop plays only steps on which nothing ends. The step that ends an episode or a segment goes
through the real `VecEnv`, so resets, monitors and updates are the same code on both paths.
"""

import math

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from agents.common.sb3_batch import NativeVecEnv
from agents.ngnet.acting import Actor
from agents.ngnet.rollout import Rollout, explore, record
from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.kernels import (
    HEIGHT,
    LANES,
    REWARD,
    TERMINATED,
    TRUNCATED,
    advance_block,
    load_actions,
)
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.env import PendulumEnv

_KNOWN_WRAPPERS = (Monitor, TimeLimit, OrderEnforcing, PassiveEnvChecker)  # their subclasses are not known


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def _play(
    plans: np.ndarray,
    table: np.ndarray,
    cells: np.ndarray,
    backup: np.ndarray,
    actor: Actor,
    rollout: Rollout,
    observations: np.ndarray,
    actions: np.ndarray,
    flat_actions: np.ndarray,
    rewards: np.ndarray,
    dones: np.ndarray,
) -> int:
    """Play up to `len(rewards)` steps, taking back one that ends an episode. `cells` is `table`, flat."""
    plan, n_envs = plans[0], len(dones)
    for step in range(len(rewards)):
        explore(actor, rollout, observations, actions)
        for env in range(n_envs):
            for motor in range(plan.motors):
                flat_actions[env * plan.motors + motor] = actions[env, motor]
        _copy(cells, backup)
        for index in range(len(table)):
            load_actions(plan, table[index], flat_actions, index * LANES, min(LANES, n_envs - index * LANES))
            advance_block(plan, table[index])
        for env in range(n_envs):
            rows = table[env // LANES, :, env % LANES]
            if rows[TERMINATED] or rows[TRUNCATED] or not math.isfinite(rows[HEIGHT]):
                _copy(backup, cells)
                return step
        for env in range(n_envs):
            rows = table[env // LANES, :, env % LANES]
            rewards[step, env] = rows[REWARD]
            for i in range(observations.shape[1]):
                observations[env, i] = rows[plan.observation_row + i]
        record(rollout.rewards, rollout.lengths, rewards[step], dones)
    return len(rewards)


def _layers(env: gym.Env) -> list[gym.Env]:
    return [env, *_layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


class FastForward:
    """Runs a native batch in place, or single envs by gathering them into a batch."""

    def __init__(self, simulator: Simulator, singles: list[Simulator], wrappers: list[list[gym.Env]]) -> None:
        self._simulator, self._singles = simulator, singles
        layers = [(env, wrapper) for env, own in enumerate(wrappers) for wrapper in own]
        self._limits = [wrapper for _, wrapper in layers if isinstance(wrapper, TimeLimit)]
        self._monitors = [(env, wrapper) for env, wrapper in layers if isinstance(wrapper, Monitor)]

    @classmethod
    def of(cls, env: VecEnv) -> "FastForward | None":
        """None if anything in `env` might want to see every step."""
        if env.render_mode == "human":
            return None
        if type(env) is NativeVecEnv:
            return cls(env.batch.simulator, [], [])
        if type(env) is not DummyVecEnv:
            return None
        stacks, singles = [_layers(single) for single in env.envs], []
        for *wrappers, core in stacks:
            if type(core) is not PendulumEnv or any(type(layer) not in _KNOWN_WRAPPERS for layer in wrappers):
                return None
            singles.append(core.simulator)
        if len({single.task for single in singles}) > 1:
            return None
        return cls(Simulator(singles[0].task, len(singles)), singles, stacks)

    def advance(self, actor: Actor, rollout: Rollout, observations: np.ndarray, most: int) -> int:
        """Play at most `most` steps, and update `observations` in place. Returns how many it played."""
        simulator, n_envs = self._simulator, len(observations)
        room = [limit._max_episode_steps - (limit._elapsed_steps or 0) for limit in self._limits]
        most = min(most, min([rollout.rewards.shape[1] - int(rollout.lengths.max()), *room]) - 1)
        if most <= 0:
            return 0
        table = simulator.table
        for env, single in enumerate(self._singles):
            table[env // LANES, :, env % LANES] = single.table[0, :, 0]
        actions, rewards = np.empty((n_envs, simulator.task.n_motors), np.float32), np.empty((most, n_envs))
        steps = _play(
            *(simulator.plan, table, table.reshape(-1), np.empty(table.size), actor, rollout, observations),
            *(actions, np.empty(actions.size), rewards, np.zeros(n_envs, bool)),
        )
        for env, single in enumerate(self._singles):
            single.table[0, :, 0] = table[env // LANES, :, env % LANES]
        for limit in self._limits:
            limit._elapsed_steps += steps
        for env, monitor in self._monitors:
            monitor.rewards += rewards[:steps, env].tolist()
            monitor.total_steps += steps
        return steps
