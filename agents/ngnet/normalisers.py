"""Undoes the running normalisation of SB3's `VecNormalize` and of Gymnasium's two wrappers.

The networks scale their inputs and their steps themselves. Under moving statistics, each unit would slide
away from the states that it has learned, and each value from the rewards that it has summed.
"""

from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from agents.ngnet.policy import NGnetPolicy

GYMNASIUM_EPSILON = 1e-8


class Normalisers:
    """Those of an env, for its `observations`, its `rewards` or both. Keeps `policy` up to date with them."""

    def __init__(self, env: VecEnv, policy: NGnetPolicy, observations: bool, rewards: bool) -> None:
        self._env, self._policy, outer = env, policy, unwrap_vec_normalize(env)
        self._outer_observations = outer if observations and outer and outer.norm_obs else None
        self._outer_rewards = outer if rewards and outer and outer.norm_reward else None
        self._inner_observations = observations and all(env.env_is_wrapped(NormalizeObservation))
        self._inner_rewards = rewards and all(env.env_is_wrapped(NormalizeReward))
        self._shape = (env.num_envs, policy.n_inputs)
        self._means, self._deviations = np.zeros(self._shape), np.ones(self._shape)
        policy.normalisation = np.array([self._means[0], self._deviations[0]])

    def undo_observations(self, observations: Any) -> np.ndarray:
        """The latest observations, a flat row for each env."""
        rows = np.array(observations, np.float32).reshape(self._shape)
        if not (self._outer_observations or self._inner_observations):
            return rows
        self._means[:], self._deviations[:] = 0.0, 1.0
        if outer := self._outer_observations:
            self._take_out(slice(None), outer.obs_rms, outer.epsilon)
        if self._inner_observations:
            for env, statistics in enumerate(self._env.get_attr("obs_rms")):
                self._take_out(slice(env, env + 1), statistics, GYMNASIUM_EPSILON)
        self._policy.normalisation = np.array([self._means[0], self._deviations[0]])
        return (rows * self._deviations + self._means).astype(np.float32)

    def _take_out(self, envs: slice, statistics: Any, epsilon: float) -> None:
        """A wrapper further out may have stacked whole observations, or added values after them."""
        mean, deviation = statistics.mean.ravel(), np.sqrt(statistics.var.ravel() + epsilon)
        for start in range(0, self._shape[1] - len(mean) + 1, len(mean)):
            frame = envs, slice(start, start + len(mean))
            self._means[frame] = self._means[frame] * deviation + mean
            self._deviations[frame] *= deviation

    def undo_last_observation(self, observation: Any, env: int) -> np.ndarray:
        """The one that has just ended an episode."""
        return np.ravel(observation) * self._deviations[env] + self._means[env]

    def undo_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """The latest rewards, in float64."""
        undone = rewards.astype(np.float64)
        if outer := self._outer_rewards:
            original = outer.get_original_reward()  # exact even if clipped, unless changed further out
            untouched = rewards == outer.normalize_reward(original)
            undone = np.where(untouched, original, undone * np.sqrt(outer.ret_rms.var + outer.epsilon))
        if self._inner_rewards:
            undone *= np.sqrt([each.var + GYMNASIUM_EPSILON for each in self._env.get_attr("return_rms")])
        return undone
