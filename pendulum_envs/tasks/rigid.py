"""What the cart-pole and the longer chains share: a `Chain` driven by motors and stepped by RK4."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

from pendulum_envs.checks import check_number
from pendulum_envs.physics.arithmetic import Value, Vector, where
from pendulum_envs.physics.chain import Chain
from pendulum_envs.physics.integrator import rk4_step
from pendulum_envs.tasks.base import Channel, Pose, Task


@dataclass(frozen=True, kw_only=True)
class RigidTask(Task):
    usual_spin: ClassVar[float] = 8.0  # rad/s

    gravity: float = 9.8
    track_limit: float = 2.4
    start_speed_noise: float = 0.0
    upright_starts: float = 0.0  # the share of episodes that start around upright instead of hanging
    upright_noise: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("gravity", self.gravity, low=0)
        check_number("track_limit", self.track_limit, low=1e-3)
        check_number("start_speed_noise", self.start_speed_noise, 0, 100)
        check_number("upright_starts", self.upright_starts, 0, 1)
        check_number("upright_noise", self.upright_noise, 0, 100)

    @property
    @abstractmethod
    def chain(self) -> Chain: ...

    @abstractmethod
    def drive(self, action: Vector) -> tuple[Value, Vector]:
        """The force on the cart and the torque in each joint, in N and N m."""

    @property
    def state_size(self) -> int:
        return 2 * (self.chain.first_link + len(self.chain.masses))

    @property
    def n_start_noises(self) -> int:
        return self.state_size + 2

    def channels(self) -> list[Channel]:
        channels = [Channel("x", self.track_limit), Channel("x_dot", 4.0)] if self.chain.first_link else []
        links = len(self.chain.masses)
        for name in [f"theta{link + 1}" for link in range(links)] if links > 1 else ["theta"]:
            channels += [Channel(name, math.pi, math.pi, True), Channel(f"{name}_dot", self.usual_spin)]
        return channels

    def start(self, noise: Vector) -> Vector:
        *noise, coin, distance = noise
        share = self.upright_starts
        upright = coin < (
            NormalDist().inv_cdf(share) if 0 < share < 1 else math.copysign(math.inf, share - 0.5)
        )
        # Each upright start has a spread of its own, so they range from nearly balanced to far from it.
        spread = self.upright_noise * abs(distance)
        state = []
        for index, (channel, draw) in enumerate(zip(self.channels(), noise, strict=True)):
            if channel.periodic:
                hanging = math.pi + self.start_noise * draw
            else:
                hanging = self.start_speed_noise * draw if index % 2 else 0.0
            state.append(where(upright, spread * draw, hanging))
        return state

    def substep(self, state: Vector, action: Vector) -> Vector:
        chain, drive = self.chain, self.drive(action)
        return rk4_step(lambda at: chain.derivative(at, *drive), state, self.dt / self.substeps)

    def height(self, state: Vector) -> Value:
        return self.chain.tip_height(state)

    def pose(self, state: Vector, action: Vector) -> Pose:
        chain = self.chain
        force, torques = self.drive(action)
        most_force, most_torques = self.drive([1.0] * self.n_motors)
        shares = [torque / (most or 1) for torque, most in zip(torques, most_torques, strict=True)]
        cart = state[0] if chain.first_link else None
        return Pose(
            cart, chain.angles(state), chain.lengths, shares, force / (most_force or 1), self.track_limit
        )
