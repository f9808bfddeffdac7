"""Chains of links that act on each other, to be swung up and held."""

from dataclasses import dataclass
from typing import Any

from pendulum_envs.checks import check_count
from pendulum_envs.physics.arithmetic import Value, Vector
from pendulum_envs.physics.plant import Link
from pendulum_envs.tasks.docstrings import explains_inherited_arguments
from pendulum_envs.tasks.planar import PlanarTask
from pendulum_envs.tasks.rigid import make_link
from pendulum_envs.tasks.rules import POSITIVE, OneOrEach, Rule, each

MAX_LINKS = 16
_OF_EACH_LINK = ("link_masses", "link_lengths", "link_coms", "link_inertias", "damping", "friction")


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class ChainSwingUp(PlanarTask):
    """A chain of links that act on each other, on a cart or a fixed pivot, to be swung up and held.

    The state is `(x, x_dot)` if there is a cart, then `(theta, theta_dot)` for each link from the base out.
    Angles are absolute, and 0 is upright. The action is the force on the cart, if there is one, then a
    torque for each of `motors`. The reward is the tip's height, scaled to [0, 1].

    :param n_links: How many links there are, at most 16.
    :param link_masses: In kg. One number for all links, or one each.
    :param link_lengths: In m. One number for all links, or one each.
    :param link_coms: The m from each link's joint to its centre of mass. None is the middle.
    :param link_inertias: In kg m² about each link's centre of mass; 0 for a point mass. None is a uniform
        rod's.
    :param damping: The viscous friction between neighbours, in N m s. One number for all joints, or one each.
    :param friction: The dry friction between neighbours, in N m. One number for all joints, or one each.
    :param motors: The joints that have a motor, from 0 at the base. None is all of them on a fixed pivot, and
        none of them on a cart.
    :param max_torque: Each of those motors' torque between neighbours at an action of 1, in N m.
    """

    usual_spin = 12.0

    duration: int = 500
    dt: float = 0.02
    n_links: int
    link_masses: OneOrEach
    link_lengths: OneOrEach
    link_coms: OneOrEach | None = None
    link_inertias: OneOrEach | None = None
    cart_mass: float | None = None
    max_force: float = 20.0
    motors: tuple[int, ...] | None = None
    max_torque: float = 10.0

    @property
    def link_count(self) -> int:
        return self.n_links

    @property
    def driven_joints(self) -> tuple[int, ...]:
        """`motors`, with its default filled in."""
        if self.motors is not None:
            return self.motors
        return tuple(range(self.n_links)) if self.cart_mass is None else ()

    @property
    def n_motors(self) -> int:
        return (self.cart_mass is not None) + len(self.driven_joints)

    def action_limits(self) -> list[tuple[float, str]]:
        full_drive = self.drive([1.0] * self.n_motors)
        torques = full_drive[-self.n_links :]
        of_the_joints = [(torques[joint], "N m") for joint in self.driven_joints]
        return of_the_joints if self.cart_mass is None else [(full_drive[0], "N"), *of_the_joints]

    def links(self) -> tuple[Link, ...]:
        constants = [each(getattr(self, name), self.n_links) for name in _OF_EACH_LINK]
        return tuple(make_link(*of_one_link) for of_one_link in zip(*constants, strict=True))

    def torque_shares(self, action: Vector) -> Vector:
        of_the_joints = action if self.cart_mass is None else action[1:]
        shares = dict(zip(self.driven_joints, of_the_joints, strict=True))
        return [shares.get(joint, 0) for joint in range(self.n_links)]

    def drive(self, action: Vector) -> Vector:
        torques = [
            self.max_torque * share if joint in self.driven_joints else 0
            for joint, share in enumerate(self.torque_shares(action))
        ]
        return torques if self.cart_mass is None else [self.max_force * action[0], *torques]

    def motor_energy(self) -> Value:
        return super().motor_energy() + 2 * self.max_torque * len(self.driven_joints)  # over two radians

    def rules(self) -> dict[str, Rule]:
        size = self.n_links
        return super().rules() | {
            "link_masses": Rule(positive=True, size=size),
            "link_lengths": Rule(positive=True, size=size),
            "link_coms": Rule(positive=True, size=size, automatic=True),
            "link_inertias": Rule(low=0, size=size, automatic=True),
            "damping": Rule(low=0, size=size),
            "friction": Rule(low=0, size=size),
            "max_torque": POSITIVE,
        }

    def automatic(self) -> dict[str, Any]:
        links = self.links()
        coms = tuple(link.com for link in links)
        inertias = tuple(link.inertia for link in links)
        return super().automatic() | {"link_coms": coms, "link_inertias": inertias}

    def ignored_arguments(self) -> dict[str, str]:
        reasons = super().ignored_arguments()
        if not self.driven_joints:
            reasons["max_torque"] = "no joint is among `motors`"
        return reasons

    def __post_init__(self) -> None:
        check_count("n_links", self.n_links, high=MAX_LINKS)
        if not isinstance(self.motors, tuple | None):
            raise TypeError(f"motors must be a list of joints, such as [0, 2]; got {self.motors!r}")
        for joint in self.driven_joints:
            check_count("each of motors", joint, low=0, high=self.n_links - 1)
        if len(set(self.driven_joints)) < len(self.driven_joints) or self.n_motors == 0:
            raise ValueError(
                f"motors must name each joint once, and one at least without a cart: {self.motors}"
            )
        super().__post_init__()


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class CoupledTriplePendulum(ChainSwingUp):
    """`CoupledTriplePendulum-v0`: swing up three links on a fixed pivot, with a motor in each joint."""

    longest_substep = 0.004

    n_links: int = 3
    link_masses: OneOrEach = 1.0
    link_lengths: OneOrEach = 1.0
    damping: OneOrEach = 0.5


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class CartDoublePoleSwingUp(ChainSwingUp):
    """`CartDoublePoleSwingUp-v0`: swing up two links by pushing their cart, and hold them."""

    longest_substep = 0.005

    n_links: int = 2
    link_masses: OneOrEach = 0.1
    link_lengths: OneOrEach = 0.75
    damping: OneOrEach = 0.002
    cart_mass: float | None = 1.0


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class CartTriplePoleSwingUp(CartDoublePoleSwingUp):
    """`CartTriplePoleSwingUp-v0`: swing up three links by pushing their cart, and hold them."""

    longest_substep = 0.0025

    n_links: int = 3
    link_lengths: OneOrEach = 0.5
    max_force: float = 30.0


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class CartQuadruplePoleSwingUp(CartTriplePoleSwingUp):
    """`CartQuadruplePoleSwingUp-v0`: swing up four links by pushing their cart, and hold them."""

    n_links: int = 4
    max_force: float = 40.0
