"""What every rigid plant has: links, friction, and the equation `mass_matrix @ accelerations = loads`.

A state is a position and its speed for each coordinate: first the base's (a cart or an arm) if the base
moves, then each link's from the base out. Angles are absolute, and 0 is upright. SI units.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from pendulum_envs.physics.arithmetic import Value, Vector, cos, sin_cos, solve_symmetric, sqrt

# Dry friction has 71% of its full size at these speeds, and fades smoothly to 0 below them.
JOINT_SLIP = 0.05  # rad/s
CART_SLIP = 0.01  # m/s


def dry_friction(size: Value, speed: Value, slip: float) -> Value:
    """Coulomb friction, smoothed around a speed of 0."""
    return size * speed / sqrt(speed * speed + slip * slip)


def rod_inertia(mass: Value, length: Value) -> Value:
    """kg m^2 of a uniform rod about its middle."""
    return mass * length * length / 12


@dataclass(frozen=True)
class Link:
    mass: Value
    length: Value
    com: Value  # m from its joint to its centre of mass
    inertia: Value  # kg m^2 about that centre
    damping: Value  # N m s in its joint
    friction: Value  # N m in its joint

    def moment(self, load: Value = 0) -> Value:
        """kg m about its joint, with a mass of `load` at its end."""
        return self.length * (self.mass * (self.com / self.length) + load)

    def joint_inertia(self, load: Value = 0) -> Value:
        """kg m^2 about its joint, likewise: a uniform rod's, plus what this link differs from one by."""
        square = self.length * self.length
        excess = self.inertia - rod_inertia(self.mass, self.length)
        excess = excess + self.mass * (self.com * self.com - square / 4)
        return square * (self.mass / 3 + load) + excess


class Plant(ABC):
    links: tuple[Link, ...]
    gravity: Value

    @property
    @abstractmethod
    def first_link(self) -> int:
        """The first link's place among the coordinates: 1 if the base moves, else 0."""

    @abstractmethod
    def mass_matrix(self, sines: Vector, cosines: Vector) -> list[list[Value]]: ...

    @abstractmethod
    def loads(self, state: Vector, sines: Vector, cosines: Vector, drive: Vector) -> list[Value]:
        """The force or torque on each coordinate. `drive` has the base's motor, if any, and each joint's."""

    @abstractmethod
    def drags(self) -> list[Value]:
        """For the base and each joint: the most that damping and friction grow by with a unit of speed."""

    @property
    def size(self) -> int:
        """How many coordinates it has."""
        return self.first_link + len(self.links)

    def angles(self, state: Vector) -> Vector:
        return state[2 * self.first_link : 2 * self.size : 2]

    def spins(self, state: Vector) -> Vector:
        return state[2 * self.first_link + 1 : 2 * self.size : 2]

    def sines_and_cosines(self, state: Vector) -> tuple[Vector, Vector]:
        sines, cosines = zip(*map(sin_cos, self.angles(state)), strict=True)
        return sines, cosines

    def load(self, link: int) -> Value:
        """The mass of the later links, which acts at this one's end."""
        return sum(later.mass for later in self.links[link + 1 :])

    def moments(self) -> list[Value]:
        """Each link's first moment about its joint in kg m, with the later links' mass at its end."""
        return [link.moment(self.load(i)) for i, link in enumerate(self.links)]

    def derivative(self, state: Vector, drive: Vector) -> Vector:
        """The state's rate of change."""
        sines, cosines = self.sines_and_cosines(state)
        loads = self.loads(state, sines, cosines, drive)
        accelerations = solve_symmetric(self.mass_matrix(sines, cosines), loads)
        return [rate for pair in zip(state[1::2], accelerations, strict=True) for rate in pair]

    def pushed(self, state: Vector, link: Value, spin: Value) -> Vector:
        """After an outside twist on one link that adds `spin` to it. The rest recoil as their masses say."""
        twist = [0.0] * self.first_link + [1.0 * (link == i) for i in range(len(self.links))]
        response = solve_symmetric(self.mass_matrix(*self.sines_and_cosines(state)), twist)
        impulse = spin / sum(share * change for share, change in zip(twist, response, strict=True))
        after = list(state)
        for coordinate, change in enumerate(response):
            after[2 * coordinate + 1] = state[2 * coordinate + 1] + impulse * change
        return after

    def tip_height(self, state: Vector) -> Value:
        return sum(link.length * cos(at) for link, at in zip(self.links, self.angles(state), strict=True))

    def energy(self, state: Vector) -> Value:
        """Joules above hanging at rest."""
        sines, cosines = self.sines_and_cosines(state)
        rates = list(enumerate(state[1 : 2 * self.size : 2]))
        matrix = self.mass_matrix(sines, cosines)
        kinetic = sum(matrix[i][j] * left * right for i, left in rates for j, right in rates) / 2
        links = zip(self.moments(), cosines, strict=True)
        potential = sum(self.gravity * moment * (1 + cosine) for moment, cosine in links)
        return kinetic + potential

    def upright_energy(self) -> Value:
        """Joules from hanging to upright, both at rest."""
        return 2 * self.gravity * sum(self.moments())

    def mobilities(self) -> list[Value]:
        """For the base and each joint: its acceleration under a unit of its own drive.

        Taken with the links in line, where they give way most easily.
        """
        matrix = self.mass_matrix([0.0] * len(self.links), [1.0] * len(self.links))
        mobilities = []
        for joint in range(self.size):
            unit = [0.0] * self.size
            unit[joint] = 1.0
            if joint > self.first_link:
                unit[joint - 1] = -1.0  # a joint's torque pushes back on the link before
            response = solve_symmetric(matrix, unit)
            mobilities.append(sum(load * rate for load, rate in zip(unit, response, strict=True) if load))
        return mobilities
