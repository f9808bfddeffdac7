"""Each env's transitions since its last update (paper 1, section 4.2, steps 3 to 8)."""

import math
from typing import NamedTuple

import numpy as np

from agents.ngnet.acting import Actor, act
from pendulum_envs.compiled import kernel


class Segment(NamedTuple):
    """An episode, or a part of one."""

    observations: np.ndarray  # one more than there are rewards
    noise: np.ndarray  # sigma times n, a column for each action
    rewards: np.ndarray
    terminated: bool  # whether nothing follows; not so after a time limit


class Rollout(NamedTuple):
    """Indexed by env, then by step. Noise is drawn when a segment starts, so acting needs no generator."""

    observations: np.ndarray
    noise: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray  # the steps so far in each env's segment

    @classmethod
    def empty(cls, n_envs: int, n_steps: int, n_inputs: int, n_actions: int) -> "Rollout":
        return cls(
            observations=np.zeros((n_envs, n_steps + 1, n_inputs), np.float32),
            noise=np.zeros((n_envs, n_steps, n_actions)),
            rewards=np.zeros((n_envs, n_steps), np.float32),
            lengths=np.zeros(n_envs, np.int64),
        )

    def restart(self, env: int, rng: np.random.Generator, size: float, correlation: float) -> None:
        """Begin the next segment of `env`, and draw its noise with the standard deviation `size`."""
        self.lengths[env] = 0
        rng.standard_normal(out=self.noise[env])
        _correlate(self.noise[env], float(size), float(correlation))

    def segment(self, env: int, last_observation: np.ndarray, terminated: bool) -> Segment:
        """The steps of `env` so far. Its arrays are views, which are valid until `restart`."""
        length = self.lengths[env]
        self.observations[env, length] = last_observation
        rewards = self.rewards[env, :length].astype(np.float64)
        return Segment(self.observations[env, : length + 1], self.noise[env, :length], rewards, terminated)


@kernel
def _correlate(noise: np.ndarray, size: float, correlation: float) -> None:
    """Turn white noise, in place, into noise of standard deviation `size` that follows its last value."""
    fresh_size = size * math.sqrt(1 - correlation**2)
    for j in range(noise.shape[1]):
        noise[0, j] *= size
        for t in range(1, len(noise)):
            noise[t, j] = correlation * noise[t - 1, j] + fresh_size * noise[t, j]


@kernel
def explore(actor: Actor, rollout: Rollout, observations: np.ndarray, actions: np.ndarray) -> None:
    """Note each env's observation and choose its action. Nothing moves on until `record`."""
    for env in range(len(actions)):
        step = rollout.lengths[env]
        for i in range(observations.shape[1]):
            rollout.observations[env, step, i] = observations[env, i]
        act(actor, observations[env], rollout.noise[env, step], actions[env])


@kernel
def record(rewards: np.ndarray, lengths: np.ndarray, new_rewards: np.ndarray, dones: np.ndarray) -> bool:
    """Add a step to a rollout's `rewards` and `lengths`. Returns whether some segment is complete."""
    complete = False
    for env in range(len(lengths)):
        rewards[env, lengths[env]] = new_rewards[env]
        lengths[env] += 1
        complete |= dones[env] | (lengths[env] == rewards.shape[1])
    return complete
