"""The cart-pole swing-up of Kuwahara, Ono and Nagata (paper 1, section 5)."""

import math
from dataclasses import dataclass

import numpy as np

from pendulum_envs.physics.arithmetic import Value, Vector, cos, where
from pendulum_envs.physics.plant import Link
from pendulum_envs.tasks import goals
from pendulum_envs.tasks.docstrings import explains_inherited_arguments
from pendulum_envs.tasks.planar import PlanarTask
from pendulum_envs.tasks.rigid import OnePole
from pendulum_envs.tasks.rules import POSITIVE, Rule

SOLVED_RETURN = -150.0


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class CartPoleSwingUp(PlanarTask, OnePole):
    """`CartPoleSwingUp-v0`: swing a hanging pole up by pushing its cart, and balance it.

    The state is `(x, x_dot, theta, theta_dot)`, where a `theta` of 0 is upright. The action is the force on
    the cart. The reward is `(cos(theta) - 1) / 2`, or -1 out of bounds. Nothing terminates an episode.

    :param cart_mass: In kg.
    :param track_limit: Half the track's length, in m. The reward is -1 while the cart is beyond it.
    :param spin_limit: In rad/s. The reward is -1 while the pole spins faster.
    """

    goal_starts = 20

    spin_limit: float = 4 * math.pi

    @property
    def n_motors(self) -> int:
        return 1

    def action_limits(self) -> list[tuple[float, str]]:
        return [(self.drive([1.0] * self.n_motors)[0], "N")]

    def links(self) -> tuple[Link, ...]:
        return (self.pole(self.damping, self.friction),)

    def drive(self, action: Vector) -> Vector:
        return [self.max_force * action[0], 0]

    def reward(self, state: Vector, action: Vector = ()) -> Value:
        _, _, theta, theta_dot = state
        out_of_bounds = self.off_limits(state) | (abs(theta_dot) > self.spin_limit)
        return where(out_of_bounds, -1.0, (cos(theta) - 1.0) / 2)

    def terminated(self, state: Vector) -> Value:
        return False

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool | None:
        if self.is_as_published(CartPoleSwingUp):
            return episode_return >= SOLVED_RETURN
        return super().succeeded(episode_return, states)

    def solved(self, returns: np.ndarray, successes: np.ndarray) -> bool | None:
        if self.is_as_published(CartPoleSwingUp):
            return bool(returns.mean() >= SOLVED_RETURN)
        return goals.mostly(successes)

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {"cart_mass": POSITIVE, "spin_limit": POSITIVE}
