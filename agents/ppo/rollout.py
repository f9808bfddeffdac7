"""The rollout as callbacks see it: SB3's buffer, which FastPPO fills without `add`."""

import contextlib
import copy
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer

from agents.ppo.actions import action_coding


def _checked(batch: Any, space: spaces.Space, count: int) -> np.ndarray:
    batch = np.asarray(batch, space.dtype, order="C")
    shape = (count, *(space.shape or ()))
    if batch.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"the env gave {count} observations as an array of shape {batch.shape}, "
            f"but its observation_space has shape {space.shape}"
        )
    return batch.reshape(shape)


def as_batch(observations: Any, space: spaces.Space, count: int) -> Any:
    """`count` observations in the type and shape of `space`: an array, or a dict of arrays.

    They may come as a `VecEnv` gives them, or as a list of single observations.
    """
    if not isinstance(space, spaces.Dict):
        return _checked(observations, space, count)
    if isinstance(observations, list):
        observations = {key: [single[key] for single in observations] for key in space}
    return {key: _checked(observations[key], part, count) for key, part in space.items()}


def joined(batches: list[Any]) -> Any:
    """Several results of `as_batch` as one."""
    if isinstance(batches[0], dict):
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)


class Rollout(RolloutBuffer):
    """Actions are in the env's units, before clipping, and the log-probabilities are theirs."""

    def __init__(self, buffer_size: int, observation_space: Any, action_space: Any, **kwargs: Any) -> None:
        self._coding = action_coding(action_space)
        super().__init__(buffer_size, observation_space, action_space, **kwargs)

    def reset(self) -> None:
        super().reset()
        # SB3 takes the type of the space, which would round what is drawn for an integer Box.
        self.actions = np.zeros((self.buffer_size, self.n_envs, self._coding.size), self._coding.dtype)

    def store_observations(self, step: int, observations: Any) -> None:
        self.observations[step] = observations.reshape(self.observations.shape[1:])

    def pick_observations(self, indices: np.ndarray) -> Any:
        """By their place in the rollout, step after step."""
        return self.observations.reshape(-1, *self.observations.shape[2:])[indices]

    def _observations_and_actions(self) -> list[np.ndarray]:
        return [self.observations, self.actions]

    @contextlib.contextmanager
    def past_read_only(self) -> Iterator[None]:
        """A change of the observations or actions would not reach the kernels, which have copies."""
        arrays = self._observations_and_actions()
        for array in arrays:
            array.flags.writeable = False
        yield
        if list(map(id, arrays)) != list(map(id, self._observations_and_actions())):
            raise ValueError("a callback cannot replace the observations or the actions of FastPPO's rollout")

    def get(self, batch_size: int | None = None) -> Generator[Any, None, None]:
        """As in SB3, but on a copy, since SB3 reorders the arrays that the update has yet to read."""
        return RolloutBuffer.get(copy.copy(self), batch_size)


class DictRollout(Rollout, DictRolloutBuffer):  # type: ignore[misc]
    def store_observations(self, step: int, observations: Any) -> None:
        for key, stored in self.observations.items():
            stored[step] = observations[key].reshape(stored.shape[1:])

    def pick_observations(self, indices: np.ndarray) -> Any:
        return {key: part.reshape(-1, *part.shape[2:])[indices] for key, part in self.observations.items()}

    def _observations_and_actions(self) -> list[np.ndarray]:
        return [*self.observations.values(), self.actions]

    def get(self, batch_size: int | None = None) -> Generator[Any, None, None]:
        rollout = copy.copy(self)
        rollout.observations = dict(self.observations)
        return DictRolloutBuffer.get(rollout, batch_size)


def rollout_class(observation_space: spaces.Space) -> type[Rollout]:
    return DictRollout if isinstance(observation_space, spaces.Dict) else Rollout
