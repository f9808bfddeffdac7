"""Hashimoto's triple pendulum (paper 2): three links that share an action but do not act on each other."""

import math
from dataclasses import dataclass

import numpy as np

from pendulum_envs.checks import check_choice, check_number, check_positive
from pendulum_envs.physics.arithmetic import Value, Vector, cos, sin, where
from pendulum_envs.tasks.base import Channel, Pose, Task

SIGNS = (1.0, -1.0, 1.0)
HISTORY = 4
ANGLES = len(SIGNS) * HISTORY
HOLD_HEIGHT, HOLD_STEPS, SOLVED_RETURN = 2.7, 100, 3400.0


@dataclass(frozen=True, kw_only=True)
class TriplePendulum(Task):
    """The state is each link's last four angles (newest first, 0 is hanging), then the three velocities."""

    dt = 1 / 30  # for display only: the dynamics count in steps
    goal_starts = 1

    gravity: float = 0.01
    power: float = 0.005
    start_noise: float = 0.0
    discrete_actions: int | None = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("gravity", self.gravity, low=0)
        check_positive("power", self.power)
        check_choice("substeps", self.substeps, (1,))

    @property
    def n_motors(self) -> int:
        return 1

    @property
    def state_size(self) -> int:
        return ANGLES + len(SIGNS)

    @property
    def n_start_noises(self) -> int:
        return len(SIGNS)

    def channels(self) -> list[Channel]:
        return [
            Channel(f"theta{1 + i // HISTORY}[-{i % HISTORY}]", math.pi, periodic=True) for i in range(ANGLES)
        ]

    def start(self, noise: Vector) -> Vector:
        return [self.start_noise * draw + 0.0 for draw in noise for _ in range(HISTORY)] + [0.0] * len(SIGNS)

    def substep(self, state: Vector, action: Vector) -> Vector:
        """The push changes the velocity. The paper prints it on the angle, which cannot lift the tip."""
        angles, velocities = [], []
        for link, sign in enumerate(SIGNS):
            history = state[link * HISTORY : (link + 1) * HISTORY]
            velocity = state[ANGLES + link] + (sign * self.power * action[0] - self.gravity * sin(history[0]))
            angles += [history[0] + velocity, *history[:-1]]
            velocities.append(velocity)
        return angles + velocities

    def height(self, state: Vector) -> Value:
        return -sum(map(cos, state[:ANGLES:HISTORY]))

    def reward(self, state: Vector) -> Value:
        height = self.height(state)
        return where(height > 0.0, 5.0 * height, height)

    def pose(self, state: Vector, action: Vector) -> Pose:
        angles = [math.pi - angle for angle in state[:ANGLES:HISTORY]]
        return Pose(None, angles, [1.0] * len(SIGNS), [-sign * action[0] for sign in SIGNS])

    def holds(self, states: np.ndarray) -> bool:
        last = states[-math.ceil(HOLD_STEPS / self.action_repeat) :]
        return bool((self.height(list(last.T)) > HOLD_HEIGHT).all())

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool:
        return episode_return >= SOLVED_RETURN and self.holds(states)
