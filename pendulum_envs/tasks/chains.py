"""Chains of links that act on each other, to be swung up and held."""

from dataclasses import dataclass
from typing import Any

from pendulum_envs.checks import check_count
from pendulum_envs.physics.arithmetic import Value, Vector
from pendulum_envs.physics.plant import Link
from pendulum_envs.tasks.planar import PlanarTask
from pendulum_envs.tasks.rigid import make_link
from pendulum_envs.tasks.rules import POSITIVE, Rule, each

MAX_LINKS = 16
_OF_EACH_LINK = ("link_masses", "link_lengths", "link_coms", "link_inertias", "damping", "friction")


@dataclass(frozen=True, kw_only=True)
class ChainSwingUp(PlanarTask):
    """The action is the force on the cart, if there is one, then a torque for each of `motors`."""

    usual_spin = 12.0

    duration: int = 500
    dt: float = 0.02
    n_links: int
    link_masses: Value  # one for all, or one each
    link_lengths: Value
    link_coms: Value = None
    link_inertias: Value = None
    cart_mass: Value = None
    max_force: float = 20.0
    motors: tuple[int, ...] | None = None  # joints, from 0 at the base; by default all, or none on a cart
    max_torque: float = 10.0

    @property
    def link_count(self) -> int:
        return self.n_links

    @property
    def driven_joints(self) -> tuple[int, ...]:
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
        return tuple(map(make_link, *(each(getattr(self, name), self.n_links) for name in _OF_EACH_LINK)))

    def torque_shares(self, action: Vector) -> Vector:
        shares = dict(zip(self.driven_joints, action[self.cart_mass is not None :], strict=True))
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
        coms, inertias = zip(*((link.com, link.inertia) for link in self.links()), strict=True)
        return super().automatic() | {"link_coms": coms, "link_inertias": inertias}

    def ignored_arguments(self) -> dict[str, str]:
        return super().ignored_arguments() | (
            {} if self.driven_joints else {"max_torque": "no joint is among `motors`"}
        )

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


@dataclass(frozen=True, kw_only=True)
class CoupledTriplePendulum(ChainSwingUp):
    longest_substep = 0.004

    n_links: int = 3
    link_masses: Value = 1.0
    link_lengths: Value = 1.0
    damping: Value = 0.5


@dataclass(frozen=True, kw_only=True)
class CartDoublePoleSwingUp(ChainSwingUp):
    longest_substep = 0.005

    n_links: int = 2
    link_masses: Value = 0.1
    link_lengths: Value = 0.75
    damping: Value = 0.002
    cart_mass: Value = 1.0


@dataclass(frozen=True, kw_only=True)
class CartTriplePoleSwingUp(CartDoublePoleSwingUp):
    longest_substep = 0.0025

    n_links: int = 3
    link_lengths: Value = 0.5
    max_force: float = 30.0


@dataclass(frozen=True, kw_only=True)
class CartQuadruplePoleSwingUp(CartTriplePoleSwingUp):
    n_links: int = 4
    max_force: float = 40.0
