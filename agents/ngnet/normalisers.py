"""Undoes the running normalisation of SB3's `VecNormalize` and of Gymnasium's two wrappers.

The networks scale their inputs and their steps themselves. Under moving statistics, each unit would slide
away from the states that it has learned, and each value from the rewards that it has summed.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

GYMNASIUM_EPSILON = 1e-8  # what its wrappers add to a variance


class Normalisers:
    """The normalising wrappers of an env: a `VecNormalize` around the batch, and Gymnasium's around each env.

    :param env: the wrapped env
    :param observations: whether to undo what they do to the observations
    :param rewards: whether to undo what they do to the rewards
    """

    def __init__(self, env: VecEnv, observations: bool, rewards: bool) -> None:
        self._env = env
        self.n_envs = env.num_envs
        outer = unwrap_vec_normalize(env)
        self._outer_observations = outer if observations and outer and outer.norm_obs else None
        self._outer_rewards = outer if rewards and outer and outer.norm_reward else None
        self._inner_observations = observations and all(env.env_is_wrapped(NormalizeObservation))
        self._inner_rewards = rewards and all(env.env_is_wrapped(NormalizeReward))
        self.change_observations = bool(self._outer_observations or self._inner_observations)

        shape = (env.num_envs, spaces.flatdim(env.observation_space))
        statistics = np.array([np.zeros(shape), np.ones(shape)])
        self._means, self._deviations = statistics
        self.of_first_env = statistics[:, 0]  # a view of its latest means and deviations

    def undo_observations(self, rows: np.ndarray) -> np.ndarray:
        """The latest observations as they were before the wrappers. There is a flat row for each env."""
        if not self.change_observations:
            return rows
        outer = self._outer_observations
        self._means[:] = 0.0
        self._deviations[:] = 1.0
        if outer:
            self._add_wrapper(slice(None), outer.obs_rms, outer.epsilon)
        if self._inner_observations:
            for env, statistics in enumerate(self._env.get_attr("obs_rms")):
                self._add_wrapper(slice(env, env + 1), statistics, GYMNASIUM_EPSILON)
        return (rows * self._deviations + self._means).astype(np.float32)

    def _add_wrapper(self, envs: slice, statistics: Any, epsilon: float) -> None:
        """Fold one more wrapper's running mean and variance into those of `envs`."""
        mean = statistics.mean.ravel()
        deviation = np.sqrt(statistics.var.ravel() + epsilon)
        # A wrapper further out may have stacked whole observations, or added values after them.
        n_frames = self._means.shape[1] // len(mean)
        for frame in range(n_frames):
            columns = slice(frame * len(mean), (frame + 1) * len(mean))
            self._means[envs, columns] = self._means[envs, columns] * deviation + mean
            self._deviations[envs, columns] *= deviation

    def undo_last_observation(self, row: np.ndarray, env: int) -> np.ndarray:
        """The same for the observation that has just ended an episode of `env`."""
        return row * self._deviations[env] + self._means[env]

    def undo_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """The latest rewards as they were before the wrappers."""
        outer = self._outer_rewards
        if outer:
            # The original is exact even if it was clipped, but misses what a wrapper further out has done.
            original = outer.get_original_reward()
            untouched = rewards == outer.normalize_reward(original)
            rescaled = rewards * np.sqrt(outer.ret_rms.var + outer.epsilon)
            rewards = np.where(untouched, original, rescaled)
        if self._inner_rewards:
            variances = np.array([statistics.var for statistics in self._env.get_attr("return_rms")])
            rewards = rewards * np.sqrt(variances + GYMNASIUM_EPSILON)
        return rewards
