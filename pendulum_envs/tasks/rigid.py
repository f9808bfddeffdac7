"""What all tasks on a rigid `Plant` share: motors, RK4, starts, and holding as the goal."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pendulum_envs.physics.arithmetic import Value, Vector, ceil, given, maximum, minimum, uniform, where
from pendulum_envs.physics.integrator import rk4_step, steps_a_second
from pendulum_envs.physics.plant import Link, Plant, rod_inertia
from pendulum_envs.tasks import goals
from pendulum_envs.tasks.base import MAX_SUBSTEPS, Channel, Task
from pendulum_envs.tasks.rules import NOT_NEGATIVE, SPREAD, OneOrEach, Rule


def make_link(
    mass: Value, length: Value, com: Value, inertia: Value, damping: Value, friction: Value
) -> Link:
    """A uniform rod, but for what is given."""
    com = given(com, length / 2)
    inertia = given(inertia, rod_inertia(mass, length))
    return Link(mass, length, com, inertia, damping, friction)


@dataclass(frozen=True, kw_only=True)
class RigidTask(Task):
    """A task on rigid links, whose equations of motion are integrated by RK4.

    :param gravity: In m/s².
    :param damping: The viscous friction in the joints, in N m s.
    :param friction: The dry friction in the joints, in N m.
    :param substeps: RK4 steps in a step, at most 10,000. With None they follow from `dt` and the constants.
    :param starts: `"hanging"`, at rest. Or `"anywhere"`: angles uniform on the circle, spins within 3 rad/s,
        and a cart within 1 m (half the track at most) and 1 m/s, or an arm within 1 rad and 1 rad/s.
    :param start_speed_noise: The standard deviation of each speed at a start from hanging, in rad/s or m/s.
    :param upright_starts: The share of episodes that start around upright instead.
    :param upright_noise: The spread of those starts in every value of the state. Each episode scales it by a
        half-normal draw, so that they range from nearly balanced to far from it.
    """

    goal_seconds = 10.0
    usual_spin: ClassVar[float] = 8.0  # rad/s
    longest_substep: ClassVar[float] = 0.01  # seconds, however slow the plant

    substeps: int | None = None  # type: ignore[assignment]
    gravity: float = 9.8
    damping: OneOrEach = 0.0
    friction: OneOrEach = 0.0
    start_speed_noise: float = 0.0
    upright_starts: float = 0.0
    upright_noise: float = 0.5

    @property
    @abstractmethod
    def plant(self) -> Plant:
        """The equations of motion, with this task's constants."""

    @abstractmethod
    def drive(self, action: Vector) -> Vector:
        """The motors' loads in N or N m: on the base if it moves, then in each joint.

        :param action: What has reached each motor, in [-1, 1].
        """

    @abstractmethod
    def base_channels(self) -> list[Channel]:
        """The base's position, whose usual range is its limit, and its speed; none for a fixed pivot."""

    @abstractmethod
    def motor_energy(self) -> Value:
        """About how many joules the motors can add within a swing."""

    @property
    def link_count(self) -> int:
        """How many links swing."""
        return 1

    @property
    def state_size(self) -> int:
        return len(self.channels())

    @property
    def n_start_noises(self) -> int:
        return self.state_size + 2

    def channels(self) -> list[Channel]:
        channels = self.base_channels()
        for link in range(self.link_count):
            name = f"theta{link + 1}" if self.link_count > 1 else "theta"
            channels.append(Channel(name, math.pi, bound=math.pi, periodic=True, unit="rad"))
            channels.append(Channel(f"{name}_dot", self.usual_spin, unit="rad/s"))
        return channels

    def start(self, noise: Vector) -> Vector:
        return self.start_around(noise, [math.pi] * self.link_count)

    def start_around(self, noise: Vector, angles: Vector) -> Vector:
        """At rest near these angles, unless `starts` or `upright_starts` say otherwise.

        :param noise: Standard normal numbers: one for each value of the state, and two more.
        :param angles: An angle for each link.
        """
        *noise, coin, distance = noise
        state = [self.start_speed_noise * draw if index % 2 else 0.0 for index, draw in enumerate(noise)]
        for index, angle in zip(range(len(self.base_channels()), len(state), 2), angles, strict=True):
            state[index] = angle + self.start_noise * noise[index]
        if self.starts == "anywhere":
            state = list(self.start_anywhere(noise))
        upright = (uniform(coin) + 1) / 2 < self.upright_starts
        # Each upright start has a spread of its own, so they range from nearly balanced to far from it.
        spread = self.upright_noise * abs(distance)
        return [where(upright, spread * draw, value) for draw, value in zip(noise, state, strict=True)]

    def start_anywhere(self, noise: Vector) -> Vector:
        """The start for `starts="anywhere"`.

        :param noise: A standard normal number for each value of the state.
        """
        limits = [minimum(goals.ANYWHERE_BASE, channel.usual / 2) for channel in self.base_channels()]
        limits += [math.pi, goals.ANYWHERE_SPIN] * self.link_count
        return [limit * uniform(draw) for limit, draw in zip(limits, noise, strict=True)]

    def substeps_in_force(self) -> Value:
        """`substeps` if it was given, and else as many as RK4 needs to be accurate on this plant."""
        plant = self.plant
        rate = steps_a_second(plant, maximum(plant.upright_energy(), self.motor_energy()))
        needed = ceil(self.dt * maximum(rate, 1 / self.longest_substep) - 1e-9)
        substeps = given(self.substeps, minimum(maximum(needed, 1), MAX_SUBSTEPS))
        return int(substeps) if isinstance(substeps, float) else substeps

    def substep(self, state: Vector, action: Vector) -> Vector:
        plant = self.plant
        drive = self.drive(action)
        substeps = self.substeps_in_force() if self.substeps is None else self.substeps
        return rk4_step(lambda at: plant.derivative(at, drive), state, self.dt / substeps)

    def pushed(self, state: Vector, link: Value, spin: Value) -> Vector:
        return self.plant.pushed(state, link, spin)

    def height(self, state: Vector) -> Value:
        return self.plant.tip_height(state)

    def reward(self, state: Vector, action: Vector = ()) -> Value:
        """The tip's height, scaled to [0, 1].

        :param state: The state after the step.
        :param action: Not used. It is there for subclasses to pass on.
        """
        return 0.5 + self.height(state) / (2 * sum(link.length for link in self.plant.links))

    def off_limits(self, state: Vector) -> Value:
        """Whether the cart is beyond its track, or the arm beyond its limit.

        :param state: The state.
        """
        base = self.base_channels()
        return abs(state[0]) > base[0].usual if base else False

    def terminated(self, state: Vector) -> Value:
        return self.off_limits(state)

    def on_target(self, state: Vector) -> Value:
        """Whether the links are close enough to their goal to count as held.

        :param state: A state, or an array with a column for each of several.
        """
        return np.cos(self.plant.angles(state)).mean(axis=0) > goals.HOLD_COSINE

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool | None:
        # It must hold to the end. From anywhere, it must also never have left the track.
        last = goals.ending(states, self.dt * self.action_repeat)
        watched = states if self.starts == "anywhere" else last
        return bool(self.on_target(last.T).all() and not np.any(self.off_limits(watched.T)))

    def starts_fairly(self, state: np.ndarray) -> bool:
        if self.starts == "anywhere":
            return not self.upright_starts
        plant = self.plant
        return bool(plant.energy(state) <= goals.HANGING_ENERGY * plant.upright_energy())

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {
            "substeps": Rule(low=1, high=MAX_SUBSTEPS, step=1, automatic=True),
            "gravity": NOT_NEGATIVE,
            "damping": NOT_NEGATIVE,
            "friction": NOT_NEGATIVE,
            "start_speed_noise": SPREAD,
            "upright_starts": Rule(low=0, high=1),
            "upright_noise": SPREAD,
        }

    def automatic(self) -> dict[str, Any]:
        return {"substeps": self.substeps_in_force()}

    def ignored_arguments(self) -> dict[str, str]:
        reasons = super().ignored_arguments()
        if not self.upright_starts:
            reasons["upright_noise"] = "it needs upright_starts"
        if self.starts == "anywhere":
            reasons["start_speed_noise"] = reasons["start_noise"]
        return reasons


@dataclass(frozen=True, kw_only=True)
class OnePole(RigidTask):
    """A task with a single pole.

    :param pole_mass: In kg.
    :param pole_length: The full length, in m.
    :param pole_com: The m from the pole's joint to its centre of mass. None is the middle.
    :param pole_inertia: In kg m² about the centre of mass; 0 for a point mass. None is a uniform rod's.
    """

    pole_mass: float = 0.1
    pole_length: float = 1.0
    pole_com: float | None = None
    pole_inertia: float | None = None

    def pole(self, damping: Value, friction: Value) -> Link:
        """The pole as a link of the plant.

        :param damping: In its joint, in N m s.
        :param friction: In its joint, in N m.
        """
        return make_link(
            self.pole_mass, self.pole_length, self.pole_com, self.pole_inertia, damping, friction
        )

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {
            "pole_mass": Rule(positive=True),
            "pole_length": Rule(positive=True),
            "pole_com": Rule(positive=True, automatic=True),
            "pole_inertia": Rule(low=0, automatic=True),
        }

    def automatic(self) -> dict[str, Any]:
        pole = self.pole(0.0, 0.0)
        return super().automatic() | {"pole_com": pole.com, "pole_inertia": pole.inertia}
