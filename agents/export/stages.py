"""The work of the observation wrappers that go inside an export, as torch modules."""

import math

import numpy as np
import torch as th
from gymnasium import Space
from gymnasium.wrappers.utils import RunningMeanStd
from stable_baselines3.common.vec_env import VecTransposeImage


class Stage(th.nn.Module):
    """A wrapper's work on a batch of observations from `space`."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space = space

    def in_numpy(self, observations: np.ndarray) -> np.ndarray:
        """The same as `forward`, computed as the wrapper does it."""
        raise NotImplementedError


class Normalise(Stage):
    """`VecNormalize` or `NormalizeObservation`, with the statistics that it has now."""

    def __init__(
        self, space: Space, statistics: RunningMeanStd, epsilon: float, limit: float = math.inf
    ) -> None:
        super().__init__(space)
        self.mean = np.array(statistics.mean, float)
        self.deviation = np.sqrt(statistics.var + epsilon)
        self.limit = float(limit)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        # A mean that is large beside its deviation has more digits than one float32 holds.
        rounded_mean = self.mean.astype(np.float32)
        rest_of_mean = self.mean - rounded_mean
        centred = observations - _tensor(rounded_mean) - _tensor(rest_of_mean)
        return (centred / _tensor(self.deviation)).clamp(-self.limit, self.limit)

    def in_numpy(self, observations: np.ndarray) -> np.ndarray:
        normalised = (observations - self.mean) / self.deviation
        return normalised.clip(-self.limit, self.limit).astype(np.float32)


class ChannelsFirst(Stage):
    """`VecTransposeImage`."""

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return observations.permute(0, 3, 1, 2)

    def in_numpy(self, observations: np.ndarray) -> np.ndarray:
        return VecTransposeImage.transpose_image(observations)


def _tensor(values: np.ndarray) -> th.Tensor:
    return th.tensor(values, dtype=th.float32)
