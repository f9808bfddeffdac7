"""A planar chain of uniform rods, on a cart or on a fixed pivot. SI units.

The state is `(x, x_dot)` if there is a cart, then `(theta, theta_dot)` for each link from the base out.
Angles are absolute: 0 is upright, and positive leans towards +x.
"""

from dataclasses import dataclass
from itertools import combinations

from pendulum_envs.physics.arithmetic import Value, Vector, cos, sin_cos, solve_symmetric


@dataclass(frozen=True)
class Chain:
    masses: tuple[float, ...]
    lengths: tuple[float, ...]
    cart_mass: float | None  # None for a fixed pivot
    gravity: float
    damping: float = 0.0  # N m s in each joint, between neighbours

    @property
    def first_link(self) -> int:
        """The first link's place among the coordinates: after the cart's, if there is one."""
        return int(self.cart_mass is not None)

    def angles(self, state: Vector) -> Vector:
        return state[2 * self.first_link :: 2]

    def spins(self, state: Vector) -> Vector:
        return state[2 * self.first_link + 1 :: 2]

    def moment(self, link: int) -> float:
        """kg m about the link's joint: its own mass at its middle, and the later links' at its end."""
        return self.lengths[link] * (self.masses[link] / 2 + sum(self.masses[link + 1 :]))

    def inertia(self, link: int) -> float:
        """kg m^2 about the link's joint, with the later links' mass at its end."""
        return self.lengths[link] ** 2 * (self.masses[link] / 3 + sum(self.masses[link + 1 :]))

    def mass_matrix(self, sines: Vector, cosines: Vector) -> list[list[Value]]:
        first, links = self.first_link, range(len(self.masses))
        matrix: list[list[Value]] = [[0.0] * (first + len(links)) for _ in range(first + len(links))]
        if self.cart_mass is not None:
            matrix[0][0] = self.cart_mass + sum(self.masses)
            for i in links:
                matrix[0][1 + i] = matrix[1 + i][0] = self.moment(i) * cosines[i]
        for i in links:
            matrix[first + i][first + i] = self.inertia(i)
        for i, j in combinations(links, 2):
            coupling = self.lengths[i] * self.moment(j) * (cosines[i] * cosines[j] + sines[i] * sines[j])
            matrix[first + i][first + j] = matrix[first + j][first + i] = coupling
        return matrix

    def gravity_torques(self, sines: Vector) -> list[Value]:
        return [self.gravity * self.moment(i) * sine for i, sine in enumerate(sines)]

    def derivative(self, state: Vector, force: Value, torques: Vector) -> Vector:
        """The state's rate of change under a force on the cart and a torque in each joint."""
        sines, cosines = zip(*map(sin_cos, self.angles(state)), strict=True)
        spins = self.spins(state)
        squares = [spin * spin for spin in spins]
        loads = self.gravity_torques(sines)
        for i, torque in enumerate(torques):
            if self.damping:
                torque = torque - self.damping * (spins[i] - spins[i - 1] if i else spins[i])
            loads[i] = loads[i] + torque
            if i:
                loads[i - 1] = loads[i - 1] - torque
        for i, j in combinations(range(len(spins)), 2):  # centrifugal terms
            coupling = self.lengths[i] * self.moment(j) * (sines[i] * cosines[j] - cosines[i] * sines[j])
            loads[i] = loads[i] - coupling * squares[j]
            loads[j] = loads[j] + coupling * squares[i]
        if self.cart_mass is not None:
            loads.insert(0, sum((self.moment(i) * sines[i] * squares[i] for i in range(len(spins))), force))
        accelerations = solve_symmetric(self.mass_matrix(sines, cosines), loads)
        return [rate for pair in zip(state[1::2], accelerations, strict=True) for rate in pair]

    def tip_height(self, state: Vector) -> Value:
        return sum(
            length * cos(angle) for length, angle in zip(self.lengths, self.angles(state), strict=True)
        )

    def energy(self, state: Vector) -> Value:
        """Joules above hanging at rest."""
        sines, cosines = zip(*map(sin_cos, self.angles(state)), strict=True)
        rates, matrix = list(enumerate(state[1::2])), self.mass_matrix(sines, cosines)
        kinetic = sum(matrix[i][j] * left * right for i, left in rates for j, right in rates) / 2
        return kinetic + sum(self.gravity * self.moment(i) * (1 + cosine) for i, cosine in enumerate(cosines))
