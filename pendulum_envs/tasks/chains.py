"""Chains of rods that act on each other, to be swung up and held."""

import math
from dataclasses import dataclass

import numpy as np

from pendulum_envs.checks import check_count, check_number, check_positive
from pendulum_envs.physics.arithmetic import Value, Vector
from pendulum_envs.physics.chain import Chain
from pendulum_envs.tasks.rigid import RigidTask

MAX_LINKS = 16
HOLD_COSINE, HOLD_SECONDS = 0.95, 3.0


@dataclass(frozen=True, kw_only=True)
class ChainSwingUp(RigidTask):
    """The action is the force on the cart, if there is one, then a torque for each of `motors`."""

    dt = 0.02
    goal_starts = 100
    usual_spin = 12.0

    n_links: int
    link_masses: float | tuple[float, ...]  # one for all, or one each
    link_lengths: float | tuple[float, ...]
    damping: float
    cart_mass: float | None = None
    max_force: float = 20.0
    motors: tuple[int, ...] | None = None  # joints, from 0 at the base; by default all, or none on a cart
    max_torque: float = 10.0

    def __post_init__(self) -> None:
        check_count("n_links", self.n_links, high=MAX_LINKS)
        for name in ("link_masses", "link_lengths"):
            values = self._for_each_link(getattr(self, name))
            if len(values) != self.n_links:
                raise ValueError(f"{name} has {len(values)} values, but n_links is {self.n_links}")
            for value in values:
                check_positive(name, value)
        for name in ("max_force", "max_torque") + (() if self.cart_mass is None else ("cart_mass",)):
            check_positive(name, getattr(self, name))
        check_number("damping", self.damping, low=0)
        if not isinstance(self.motors, tuple | None):
            raise TypeError(f"motors must be a list of joints, such as [0, 2]; got {self.motors!r}")
        for joint in self.driven_joints:
            check_count("each of motors", joint, low=0, high=self.n_links - 1)
        if len(set(self.driven_joints)) < len(self.driven_joints) or self.n_motors == 0:
            raise ValueError(
                f"motors must name each joint once, and one at least without a cart: {self.motors}"
            )
        super().__post_init__()

    def _for_each_link(self, value: float | tuple[float, ...]) -> tuple[float, ...]:
        return value if isinstance(value, tuple) else (value,) * self.n_links

    @property
    def driven_joints(self) -> tuple[int, ...]:
        if self.motors is not None:
            return self.motors
        return tuple(range(self.n_links)) if self.cart_mass is None else ()

    @property
    def n_motors(self) -> int:
        return self.chain.first_link + len(self.driven_joints)

    @property
    def chain(self) -> Chain:
        masses, lengths = self._for_each_link(self.link_masses), self._for_each_link(self.link_lengths)
        return Chain(masses, lengths, self.cart_mass, self.gravity, self.damping)

    def drive(self, action: Vector) -> tuple[Value, Vector]:
        on_cart = self.chain.first_link
        torques: list[Value] = [0] * self.n_links
        for joint, share in zip(self.driven_joints, action[on_cart:], strict=True):
            torques[joint] = self.max_torque * share
        return self.max_force * action[0] if on_cart else 0, torques

    def reward(self, state: Vector) -> Value:
        return 0.5 + self.height(state) / (2 * sum(self.chain.lengths))

    def terminated(self, state: Vector) -> Value:
        return abs(state[0]) > self.track_limit if self.chain.first_link else 0.0

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool:
        last = states[-math.ceil(HOLD_SECONDS / (self.dt * self.action_repeat)) :]
        return bool((np.cos(self.chain.angles(list(last.T))).mean(axis=0) > HOLD_COSINE).all())


@dataclass(frozen=True, kw_only=True)
class CoupledTriplePendulum(ChainSwingUp):
    n_links: int = 3
    link_masses: float | tuple[float, ...] = 1.0
    link_lengths: float | tuple[float, ...] = 1.0
    damping: float = 0.5
    substeps: int = 5


@dataclass(frozen=True, kw_only=True)
class CartDoublePoleSwingUp(ChainSwingUp):
    n_links: int = 2
    link_masses: float | tuple[float, ...] = 0.1
    link_lengths: float | tuple[float, ...] = 0.75
    damping: float = 0.002
    cart_mass: float | None = 1.0
    substeps: int = 4


@dataclass(frozen=True, kw_only=True)
class CartTriplePoleSwingUp(CartDoublePoleSwingUp):
    n_links: int = 3
    link_lengths: float | tuple[float, ...] = 0.5
    max_force: float = 30.0
    substeps: int = 8
