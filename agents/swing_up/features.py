"""What a network is told about a swing-up: features of the observation, and its mirror symmetry."""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from agents.ppo.extractors import Array, ArrayFeatures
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
        """The links' angles are the values that are bounded by pi, and each is followed by its spin."""
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            size = space.shape[0]
            angles = np.flatnonzero(np.isclose(space.high, math.pi)).tolist()
            links = len(angles)
            first = min(angles, default=-1)
            end = first + 2 * links
            if first in (0, 2) and angles == list(range(first, end, 2)) and size - end in (0, links):
                return cls(
                    base=slice(first),
                    angles=slice(first, end, 2),
                    spins=slice(first + 1, end, 2),
                    goals=slice(end, size),
                    links=links,
                )
        raise ValueError(
            f'a swing-up needs each link\'s angle and spin, as observation="angles" gives them; got {space}'
        )


class SwingUpFeatures(ArrayFeatures):
    """The base, and each link's angle and spin, both absolute and against its neighbour.

    Each comes on a coarse scale for swinging and on a fine one for balancing. Give it to a policy as its
    `features_extractor_class`.

    :param observation_space: that of a cart-pole, a chain or a Furuta pendulum with `observation="angles"`
    :param usual_spin: a typical spin of a link in rad/s, by which the spins are divided
    :param mirror: whether a state whose first link leans left is shown as its mirror image. That halves what
        there is to learn, but the action can jump where the link passes the vertical. It is for `FastPPO`
        alone, whose policy mirrors the action back
    """

    needs_raw_observations = True

    def __init__(self, observation_space: spaces.Box, usual_spin: float = 8.0, mirror: bool = False) -> None:
        check_positive("usual_spin", usual_spin)
        check_choice("mirror", mirror, (True, False))
        self.layout = Layout.of(observation_space)
        self.usual_spin = usual_spin
        self.mirror = mirror
        example = self.compute(np, np.zeros((1, *observation_space.shape)))
        super().__init__(observation_space, features_dim=example.shape[1])

    def sides(self, observations: Array) -> Array:
        """-1 for each observation that is replaced by its mirror image, and +1 for the others.

        :param observations: a batch
        """
        leans_left = observations[:, self.layout.angles.start] < 0
        return 1 - 2 * leans_left * int(self.mirror)

    def compute(self, library: ModuleType, observations: Array) -> Array:
        """A row of features for each observation.

        :param library: `numpy` or `torch`, whichever `observations` belongs to
        :param observations: a batch
        """
        layout = self.layout
        # A copy with a row for each observed value, since operations on long rows are fast.
        rows = observations.T.reshape(-1).reshape(observations.shape[1], -1)
        mirrored = library.where(self.sides(observations) < 0, -rows, rows)

        link_angles = mirrored[layout.angles]
        link_spins = mirrored[layout.spins] / self.usual_spin
        angles = library.concatenate([link_angles, link_angles[1:] - link_angles[:-1]])
        spins = library.concatenate([link_spins, link_spins[1:] - link_spins[:-1]])
        sines = library.sin(angles)
        cosines = library.cos(angles)
        fine_sines = library.tanh(FINE * sines)
        fine_spins = library.tanh(FINE * spins)
        features = [mirrored[layout.base] / 2, sines, cosines, spins, fine_sines, fine_spins]

        if layout.has_goals:
            goals = rows[layout.goals]
            features.append(goals)
            features.append(goals[1:] * goals[:-1])
            features.append(goals * cosines[: layout.links])
            features.append(goals * fine_sines[: layout.links])
        return library.concatenate(features).T
