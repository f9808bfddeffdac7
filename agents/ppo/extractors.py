"""Features extractors without weights, which work in NumPy as well as in torch."""

from types import ModuleType
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

Array = TypeVar("Array", np.ndarray, th.Tensor)


class ArrayFeatures(BaseFeaturesExtractor):
    """Features of a Box, written once for both libraries. On small arrays NumPy is several times as fast.

    :param observation_space: the space of one observation
    :param features_dim: how many features `compute` gives for each observation
    """

    needs_raw_observations: ClassVar[bool] = False  # whether normalising them beforehand would be wrong

    def compute(self, library: ModuleType, observations: Array) -> Array:
        """A row of features for each observation.

        :param library: `numpy` or `torch`, whichever `observations` belongs to
        :param observations: a batch, in float32
        """
        raise NotImplementedError

    def sides(self, observations: Array) -> Array | None:
        """-1 for each observation whose features are its mirror image's, and +1 for the others.

        It is None if the features mirror nothing.

        :param observations: a batch
        """
        return None

    def forward(self, observations: th.Tensor) -> th.Tensor:
        """`compute`, in torch.

        :param observations: a batch
        """
        return self.compute(th, observations)


class FlatFeatures(ArrayFeatures):
    """All the values of an observation in one row. The parts of a Dict follow one another."""

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space, get_flattened_obs_dim(observation_space))

    def compute(self, library: ModuleType, observations: Any) -> Any:
        if not isinstance(self._observation_space, spaces.Dict):
            return observations.reshape(-1, self.features_dim)
        rows = []
        for key, part in self._observation_space.items():
            rows.append(observations[key].reshape(-1, get_flattened_obs_dim(part)))
        return library.concatenate(rows, axis=1)


def counted_from_zero(observations: Any, space: spaces.Space) -> Any:
    """Tensors of discrete observations less their space's `start`, which SB3's one-hot coding ignores."""
    if isinstance(space, spaces.Dict):
        return {key: counted_from_zero(observations[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        return observations - observations.new_tensor(space.start.tolist())
    return observations
