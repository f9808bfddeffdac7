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
from pendulum_envs.tasks.rules import NOT_NEGATIVE, SPREAD, Rule


def make_link(
    mass: Value, length: Value, com: Value, inertia: Value, damping: Value, friction: Value
) -> Link:
    """A uniform rod, but for what is given."""
    return Link(
        mass, length, given(com, length / 2), given(inertia, rod_inertia(mass, length)), damping, friction
    )


@dataclass(frozen=True, kw_only=True)
class RigidTask(Task):
    goal_seconds = 10.0
    usual_spin: ClassVar[float] = 8.0  # rad/s
    longest_substep: ClassVar[float] = 0.01  # seconds, however slow the plant

    substeps: Value = None
    gravity: float = 9.8
    damping: Value = 0.0
    friction: Value = 0.0
    start_speed_noise: float = 0.0
    upright_starts: float = 0.0  # the share of episodes that start around upright instead
    upright_noise: float = 0.5

    @property
    @abstractmethod
    def plant(self) -> Plant: ...

    @abstractmethod
    def drive(self, action: Vector) -> Vector:
        """In N or N m: on the base if it moves, then in each joint."""

    @abstractmethod
    def base_channels(self) -> list[Channel]:
        """The base's position, whose usual range is its limit, and its speed; none for a fixed pivot."""

    @abstractmethod
    def motor_energy(self) -> Value:
        """About how many joules the motors can add within a swing."""

    @property
    def link_count(self) -> int:
        return 1

    @property
    def state_size(self) -> int:
        return len(self.channels())

    @property
    def n_start_noises(self) -> int:
        return self.state_size + 2

    def channels(self) -> list[Channel]:
        channels, links = self.base_channels(), self.link_count
        for name in [f"theta{link + 1}" for link in range(links)] if links > 1 else ["theta"]:
            channels.append(Channel(name, math.pi, bound=math.pi, periodic=True, unit="rad"))
            channels.append(Channel(f"{name}_dot", self.usual_spin, unit="rad/s"))
        return channels

    def start(self, noise: Vector) -> Vector:
        return self.start_around(noise, [math.pi] * self.link_count)

    def start_around(self, noise: Vector, angles: Vector) -> Vector:
        """At rest near these angles, unless `starts` or `upright_starts` say otherwise."""
        *noise, coin, distance = noise
        state = [self.start_speed_noise * draw if index % 2 else 0.0 for index, draw in enumerate(noise)]
        for index, angle in zip(range(len(self.base_channels()), len(state), 2), angles, strict=True):
            state[index] = angle + self.start_noise * noise[index]
        usual = self.start_anywhere(noise) if self.starts == "anywhere" else state
        upright = (uniform(coin) + 1) / 2 < self.upright_starts
        # Each upright start has a spread of its own, so they range from nearly balanced to far from it.
        spread = self.upright_noise * abs(distance)
        return [where(upright, spread * draw, value) for draw, value in zip(noise, usual, strict=True)]

    def start_anywhere(self, noise: Vector) -> Vector:
        limits = [minimum(goals.ANYWHERE_BASE, channel.usual / 2) for channel in self.base_channels()]
        limits += [math.pi, goals.ANYWHERE_SPIN] * self.link_count
        return [limit * uniform(draw) for limit, draw in zip(limits, noise, strict=True)]

    def substeps_in_force(self) -> Value:
        plant = self.plant
        rate = steps_a_second(plant, maximum(plant.upright_energy(), self.motor_energy()))
        needed = ceil(self.dt * maximum(rate, 1 / self.longest_substep) - 1e-9)
        substeps = given(self.substeps, minimum(maximum(needed, 1), MAX_SUBSTEPS))
        return int(substeps) if isinstance(substeps, float) else substeps

    def substep(self, state: Vector, action: Vector) -> Vector:
        plant, drive = self.plant, self.drive(action)
        substeps = self.substeps_in_force() if self.substeps is None else self.substeps
        return rk4_step(lambda at: plant.derivative(at, drive), state, self.dt / substeps)

    def pushed(self, state: Vector, link: Value, spin: Value) -> Vector:
        return self.plant.pushed(state, link, spin)

    def height(self, state: Vector) -> Value:
        return self.plant.tip_height(state)

    def reward(self, state: Vector, action: Vector = ()) -> Value:
        """The tip's height, scaled to [0, 1]."""
        return 0.5 + self.height(state) / (2 * sum(link.length for link in self.plant.links))

    def off_limits(self, state: Vector) -> Value:
        base = self.base_channels()
        return abs(state[0]) > base[0].usual if base else False

    def terminated(self, state: Vector) -> Value:
        return self.off_limits(state)

    def on_target(self, state: Vector) -> Value:
        return np.cos(self.plant.angles(state)).mean(axis=0) > goals.HOLD_COSINE

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool | None:
        """It holds. From anywhere, it must also never have left the track."""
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
    """The arguments of a single pole."""

    pole_mass: float = 0.1
    pole_length: float = 1.0
    pole_com: Value = None
    pole_inertia: Value = None

    def pole(self, damping: Value, friction: Value) -> Link:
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
