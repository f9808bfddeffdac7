"""The cart triple, to be moved between its equilibria. A goal has +1 for each link up, and -1 for down."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pendulum_envs.physics.arithmetic import Value, Vector, cos, floor, given, uniform, where
from pendulum_envs.tasks import goals
from pendulum_envs.tasks.base import Channel, Pose
from pendulum_envs.tasks.chains import CartTriplePoleSwingUp
from pendulum_envs.tasks.docstrings import explains_inherited_arguments
from pendulum_envs.tasks.observations import Reading
from pendulum_envs.tasks.rules import OneOrEach, Rule, each

TRIES = 10  # of each transition
NEAR_EQUILIBRIUM = 0.9  # the size of each link's cosine


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class CartTriplePoleTransitions(CartTriplePoleSwingUp):
    """`CartTriplePoleTransitions-v0`: move three links on a cart from one equilibrium to another.

    The goal follows the state in the observation. The reward is the mean over the links of
    `(1 + goal * cos(theta)) / 2`. An episode starts at rest at one of the other seven equilibria.

    :param goal: +1 (up) or -1 (down) for each link. With None it is drawn for each episode.
    :param start_noise: The standard deviation in rad of each angle around the first equilibrium.
    """

    start_noise: float = 0.02
    goal: OneOrEach | None = None

    @property
    def signs(self) -> Vector:
        """The goal of each link, which is up until one is drawn."""
        return [given(sign, 1.0) for sign in each(self.goal, self.n_links)]

    @property
    def n_start_noises(self) -> int:
        return super().n_start_noises + 1

    def start(self, noise: Vector) -> Vector:
        *noise, pick = noise
        # The binary digits of a number from 1 to 2^n - 1 say which links start away from their goal.
        number = 1 + floor((uniform(pick) + 1) / 2 * (2**self.n_links - 1))
        angles = []
        for sign in self.signs:
            angles.append(where((sign > 0) == (number % 2 > 0), math.pi, 0.0))
            number = number // 2
        return self.start_around(noise, angles)

    def exact_readings(self) -> list[Reading]:
        if self.observation == "pixels":  # the frames show the goal
            return []
        return [
            (Channel(f"goal{link + 1}", 1.0, 1.0, unit="1"), sign) for link, sign in enumerate(self.signs)
        ]

    def alignments(self, state: Vector) -> Vector:
        """For each link: 1 at its goal, and -1 opposite.

        :param state: The state.
        """
        return [sign * cos(angle) for sign, angle in zip(self.signs, self.plant.angles(state), strict=True)]

    def reward(self, state: Vector, action: Vector = ()) -> Value:
        return 0.5 + sum(self.alignments(state)) / (2 * self.n_links)

    def pose(self, state: Vector, action: Vector) -> Pose:
        return super().pose(state, action)._replace(goal=self.signs)

    def on_target(self, state: Vector) -> Value:
        return np.min(self.alignments(state), axis=0) > goals.HOLD_COSINE

    def starts_fairly(self, state: np.ndarray) -> bool:
        if self.starts == "anywhere":
            return super().starts_fairly(state)
        alignments = np.array(self.alignments(list(state)))
        return bool((np.abs(alignments) > NEAR_EQUILIBRIUM).all() and (alignments < 0).any())

    def transitions(self) -> np.ndarray:
        """Each pair of a first equilibrium and a goal."""
        equilibria = list(itertools.product((1.0, -1.0), repeat=self.n_links))
        pairs = np.array(list(itertools.permutations(equilibria, 2)))
        return pairs if self.goal is None else pairs[(pairs[:, 1] == self.goal).all(axis=1)]

    @property
    def goal_starts(self) -> int:  # type: ignore[override]
        return TRIES * len(self.transitions())

    def trials(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if self.starts == "anywhere":
            return {}
        pairs = self.transitions()
        in_turn = pairs[np.arange(count) % len(pairs)]
        first = in_turn[:, 0]
        goal = in_turn[:, 1]
        noise = rng.standard_normal((count, self.n_start_noises - 1)).T
        state = self.start_around(list(noise), list(np.where(first > 0, 0.0, math.pi).T))
        return {"state": np.stack(np.broadcast_arrays(*state), axis=1), "goal": goal}

    def solved(self, returns: np.ndarray, successes: np.ndarray) -> bool | None:
        if self.starts == "anywhere":
            return goals.mostly(successes)
        count = len(self.transitions())
        all_tried_work = all(
            goals.mostly(successes[pair::count]) for pair in range(min(count, len(successes)))
        )
        return None if all_tried_work and len(successes) < count else all_tried_work

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {"goal": Rule(low=-1, high=1, step=2, size=self.n_links, automatic=True)}

    def automatic(self) -> dict[str, Any]:
        return super().automatic() | {"goal": tuple(self.signs)}

    def random_constants(self) -> dict[str, tuple[Value, Value]]:
        return {"goal": (-1, 1) if self.goal is None else (self.goal, self.goal)}
