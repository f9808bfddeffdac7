"""Plays a policy in the envs, and keeps each env's segment (paper 1, section 4.2, steps 3 to 8)."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from agents.ngnet.fast_forward import FastForward
from agents.ngnet.normalisers import Normalisers
from agents.ngnet.policy import NGnetPolicy
from agents.ngnet.rollout import Rollout, Segment, explore, record


def _from_env(name: str, values: Any, dtype: type, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A copy of what the env returned. Kernels trust the sizes that they are given."""
    try:
        array: np.ndarray = np.array(values, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"the env's {name} must be an array of numbers, got {values!r}") from error
    if shape is not None and array.shape != shape:
        raise ValueError(f"the env's {name} must have shape {shape}, got shape {array.shape}")
    return array


class Player:
    """Lives for one call of `learn`. The caller steps the env, and restarts each segment that it has taken.

    :param policy: the policy to play
    :param noise: the agent's setting of that name
    :param observations: the latest that the envs returned
    :param segment_steps: the most steps in a segment
    :param normalisers: those of the envs
    :param fast_forward: None if every step must go through the `VecEnv`
    """

    def __init__(
        self,
        policy: NGnetPolicy,
        noise: float,
        observations: Any,
        segment_steps: int,
        normalisers: Normalisers,
        fast_forward: FastForward | None,
    ) -> None:
        self._n_envs = normalisers.n_envs
        self._observations_shape = (self._n_envs, *policy.observation_space.shape)
        self._actions_shape = (self._n_envs, *policy.action_space.shape)
        self._segment_steps = segment_steps
        self._normalisers = normalisers
        self._fast_forward = fast_forward
        self._noise = noise
        self._actor_parts: tuple[object, ...] = (None,)  # what `_actor` was made from
        self.rollout = Rollout.empty(self._n_envs, segment_steps, policy.n_inputs, policy.n_actions)
        self.dones = np.zeros(self._n_envs, bool)  # of the latest step
        self.follow(policy, noise)
        self._observe(observations)

    def follow(self, policy: NGnetPolicy, noise: float) -> None:
        """Play this policy as it is now, with this setting of the noise."""
        parts = (policy, policy.actor.weights, policy.actor.basis, policy.ranges, policy.used)
        if not all(map(operator.is_, parts, self._actor_parts)):
            self._policy = policy
            self._actor = policy.compiled_actor()
            self._actor_parts = parts
            self._share_normalisation()
        if noise != self._noise:
            self.rollout.noise[:] *= noise / self._noise  # it was drawn ahead, for the whole segment
            self._noise = noise

    @property
    def can_skip_ahead(self) -> bool:
        return self._fast_forward is not None

    def skip_ahead(self, steps_left: int) -> int:
        """Play compiled, up to the step that ends a segment or uses up `steps_left`.

        Both that and the steps played, which it returns, count all envs together.
        """
        assert self._fast_forward is not None
        most = int(steps_left - 1) // self._n_envs
        return self._n_envs * self._fast_forward.advance(self._actor, self.rollout, self.observations, most)

    def choose_actions(self) -> np.ndarray:
        """An exploring action for each env."""
        actions = np.empty((self._n_envs, self._policy.n_actions), np.float32)
        explore(self._actor, self.rollout, self.observations, actions)
        return actions.reshape(self._actions_shape)

    def record(self, observations: Any, rewards: Any, dones: Any) -> bool:
        """Take in the outcome of the chosen actions. Returns whether it ended any segment."""
        self._observe(observations)
        self.dones = _from_env("dones", dones, bool, (self._n_envs,))
        rewards = _from_env("rewards", rewards, np.float64, (self._n_envs,))
        rewards = self._normalisers.undo_rewards(rewards)
        return record(self.rollout.rewards, self.rollout.lengths, rewards, self.dones)

    def _observe(self, observations: Any) -> None:
        array = _from_env("observations", observations, np.float32, self._observations_shape)
        self.observations = self._normalisers.undo_observations(array.reshape(self._n_envs, -1))
        if self._normalisers.change_observations:
            self._share_normalisation()

    def _share_normalisation(self) -> None:
        """`predict` takes what the wrapped env gives, so the policy must know the latest statistics."""
        self._policy.normalisation[:] = self._normalisers.of_first_env

    def ended_segments(self, infos: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Segment]]:
        """Each segment that the latest step ended, after the index of its env."""
        is_full = self.rollout.lengths == self._segment_steps
        for index in np.flatnonzero(self.dones | is_full).tolist():
            if self.dones[index]:
                yield index, self._end_of_episode(index, infos[index])
            else:
                yield index, self.rollout.segment(index, self.observations[index], terminated=False)

    def unfinished_segments(self) -> Iterator[tuple[int, Segment]]:
        """Each segment that has a step by now, after the index of its env."""
        for index in np.flatnonzero(self.rollout.lengths).tolist():
            yield index, self.rollout.segment(index, self.observations[index], terminated=False)

    def _end_of_episode(self, index: int, info: dict[str, Any]) -> Segment:
        """The `VecEnv` has reset this env already, so the episode's last observation is in `info`."""
        last = _from_env("terminal_observation", info["terminal_observation"], np.float64).ravel()
        if len(last) != self._policy.n_inputs:
            raise ValueError(
                f"the env's terminal_observation must have {self._policy.n_inputs} values, got {len(last)}"
            )
        last = self._normalisers.undo_last_observation(last, index)
        terminated = not info.get("TimeLimit.truncated", False)
        return self.rollout.segment(index, last, terminated)
