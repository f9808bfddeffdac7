"""Compiled episodes on our own envs. Updates are the same code as on the step-by-step path."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.collector import Collector
from agents.ngnet.acting import Actor
from agents.ngnet.rollout import Rollout, explore, record
from pendulum_envs.compiled import Stepper, kernel, try_step


@kernel
def _play(
    stepper: Stepper,
    actor: Actor,
    rollout: Rollout,
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    dones: np.ndarray,
) -> int:
    """Play up to `len(rewards)` steps, but none that would end an episode. Returns how many it played."""
    for step in range(len(rewards)):
        explore(actor, rollout, observations, actions)
        if not try_step(stepper, actions, observations, rewards[step]):
            return step
        record(rollout.rewards, rollout.lengths, rewards[step], dones)
    return len(rewards)


class FastForward:
    """Plays the steps on which nothing ends, without going through the `VecEnv`."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    @classmethod
    def of(cls, env: VecEnv) -> "FastForward | None":
        """None if anything in `env` might want to see every step."""
        collector = Collector.of(env)
        return cls(collector) if collector else None

    def advance(self, actor: Actor, rollout: Rollout, observations: np.ndarray, most: int) -> int:
        """Play at most `most` steps, and update `observations` in place. Returns how many it played."""
        longest_segment = int(rollout.lengths.max())
        room_in_segments = rollout.rewards.shape[1] - longest_segment - 1
        most = int(min(most, room_in_segments, self._collector.room()))
        if most <= 0:
            return 0
        n_envs = len(observations)
        actions = np.empty((n_envs, len(actor.weights)), np.float32)
        rewards = np.empty((most, n_envs))
        dones = np.zeros(n_envs, bool)
        steps = _play(self._collector.stepper(), actor, rollout, observations, actions, rewards, dones)
        self._collector.account_for(rewards[:steps])
        return steps
