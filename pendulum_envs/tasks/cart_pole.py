"""The cart-pole swing-up of Kuwahara, Ono and Nagata (paper 1, section 5)."""

import math
from dataclasses import dataclass

import numpy as np

from pendulum_envs.checks import check_positive
from pendulum_envs.physics.arithmetic import Value, Vector, cos, where
from pendulum_envs.physics.chain import Chain
from pendulum_envs.tasks.rigid import RigidTask

SOLVED_RETURN = -150.0


@dataclass(frozen=True, kw_only=True)
class CartPoleSwingUp(RigidTask):
    dt = 0.01
    goal_starts = 20

    cart_mass: float = 1.0
    pole_mass: float = 0.1
    pole_length: float = 1.0
    max_force: float = 10.0
    spin_limit: float = 4 * math.pi

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("cart_mass", "pole_mass", "pole_length", "max_force", "spin_limit"):
            check_positive(name, getattr(self, name))

    @property
    def n_motors(self) -> int:
        return 1

    @property
    def chain(self) -> Chain:
        return Chain((self.pole_mass,), (self.pole_length,), self.cart_mass, self.gravity)

    def drive(self, action: Vector) -> tuple[Value, Vector]:
        return self.max_force * action[0], [0]

    def reward(self, state: Vector) -> Value:
        x, _, theta, theta_dot = state
        out_of_bounds = (abs(x) > self.track_limit) | (abs(theta_dot) > self.spin_limit)
        return where(out_of_bounds, -1.0, (cos(theta) - 1.0) / 2)

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool:
        return episode_return >= SOLVED_RETURN

    def solved(self, returns: np.ndarray, successes: np.ndarray) -> bool:
        return bool(returns.mean() >= SOLVED_RETURN)
