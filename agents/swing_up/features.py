"""What a network is told about a swing-up: features of the observation, and its mirror symmetry."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from pendulum_envs.checks import check_choice, check_positive

FINE = 6.0  # how much the fine scale magnifies


class Layout(NamedTuple):
    """Where things are in the observation of a cart-pole, a chain or a Furuta pendulum."""

    base: slice  # the place and speed of the cart or the arm, if there is one
    angles: slice
    spins: slice
    goals: slice  # +1 or -1 for each link, if the env has goals
    links: int

    @property
    def has_goals(self) -> bool:
        return self.goals.stop > self.goals.start

    @property
    def has_base(self) -> bool:
        return self.base.stop > 0

    def alignments(self, rows: np.ndarray) -> np.ndarray:
        """From a row for each observed value, a row for each link: 1 at its goal, and -1 opposite."""
        cosines = np.cos(rows[self.angles])
        return cosines * rows[self.goals] if self.has_goals else cosines

    @classmethod
    def of(cls, space: spaces.Space) -> "Layout":
        """The links' angles are the values that are bounded by pi."""
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            angles, size = np.flatnonzero(np.isclose(space.high, math.pi)).tolist(), space.shape[0]
            first, links = min(angles, default=-1), len(angles)
            end = first + 2 * links
            if first in (0, 2) and angles == list(range(first, end, 2)) and size - end in (0, links):
                return cls(
                    slice(first), slice(first, end, 2), slice(first + 1, end, 2), slice(end, size), links
                )
        raise ValueError(
            f'a swing-up needs each link\'s angle and spin, as observation="angles" gives them; got {space}'
        )


class SwingUpFeatures(BaseFeaturesExtractor):
    """The base, and each link's angle and spin, both absolute and against its neighbour.

    Each comes on a coarse scale for swinging and on a fine one for balancing. `usual_spin` is in rad/s.
    With `mirror`, a state whose first link leans left is shown as its mirror image, which halves what there
    is to learn. That is for `FastPolicy` alone, which mirrors the action back.
    """

    def __init__(self, observation_space: spaces.Box, usual_spin: float = 8.0, mirror: bool = False) -> None:
        check_positive("usual_spin", usual_spin)
        check_choice("mirror", mirror, (True, False))
        self.layout, self.usual_spin, self.mirror = Layout.of(observation_space), usual_spin, mirror
        super().__init__(
            observation_space, self.compute(np, np.zeros((1, *observation_space.shape))).shape[1]
        )

    def sides(self, observations: Any) -> Any:
        """-1 for each observation that is replaced by its mirror image, and +1 for the others."""
        return 1 - 2 * (observations[:, self.layout.angles.start] < 0) * int(self.mirror)

    def compute(self, library: ModuleType, observations: Any) -> Any:
        """In torch, or in NumPy, which is faster on a rollout's small arrays."""
        layout, join = self.layout, library.concatenate
        rows = observations.T.reshape(-1).reshape(observations.shape[1], -1)  # a copy: long rows are fast
        mirrored = library.where(self.sides(observations) < 0, -rows, rows)
        angles, spins = mirrored[layout.angles], mirrored[layout.spins] / self.usual_spin
        angles, spins = join([angles, angles[1:] - angles[:-1]]), join([spins, spins[1:] - spins[:-1]])
        sines, cosines = library.sin(angles), library.cos(angles)
        fine_sines, fine_spins = library.tanh(FINE * sines), library.tanh(FINE * spins)
        features = [mirrored[layout.base] / 2, sines, cosines, spins, fine_sines, fine_spins]
        if layout.has_goals:
            goals, links = rows[layout.goals], layout.links
            features += [goals, goals[1:] * goals[:-1], goals * cosines[:links], goals * fine_sines[:links]]
        return join(features).T

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.compute(th, observations)
