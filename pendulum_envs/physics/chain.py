"""A planar chain of links, on a cart or on a fixed pivot. A positive angle leans towards +x."""

from dataclasses import dataclass
from itertools import combinations

from pendulum_envs.physics.arithmetic import Value, Vector, is_zero
from pendulum_envs.physics.plant import CART_SLIP, JOINT_SLIP, Link, Plant, dry_friction


@dataclass(frozen=True)
class Cart:
    mass: Value
    damping: Value  # N s / m
    friction: Value  # N


@dataclass(frozen=True)
class Chain(Plant):
    links: tuple[Link, ...]
    gravity: Value
    cart: Cart | None

    @property
    def first_link(self) -> int:
        return int(self.cart is not None)

    def mass_matrix(self, sines: Vector, cosines: Vector) -> list[list[Value]]:
        first = self.first_link
        moments = self.moments()
        matrix: list[list[Value]] = [[0.0] * self.size for _ in range(self.size)]
        if self.cart is not None:
            matrix[0][0] = self.cart.mass + sum(link.mass for link in self.links)
            for i, moment in enumerate(moments):
                matrix[0][1 + i] = moment * cosines[i]
                matrix[1 + i][0] = matrix[0][1 + i]
        for i, link in enumerate(self.links):
            matrix[first + i][first + i] = link.joint_inertia(self.load(i))
        for i, j in combinations(range(len(self.links)), 2):
            coupling = self.links[i].length * moments[j] * (cosines[i] * cosines[j] + sines[i] * sines[j])
            matrix[first + i][first + j] = coupling
            matrix[first + j][first + i] = coupling
        return matrix

    def loads(self, state: Vector, sines: Vector, cosines: Vector, drive: Vector) -> list[Value]:
        spins = self.spins(state)
        moments = self.moments()
        squares = [spin * spin for spin in spins]
        loads = [self.gravity * moment * sine for moment, sine in zip(moments, sines, strict=True)]
        for i, (link, torque) in enumerate(zip(self.links, drive[self.first_link :], strict=True)):
            turning = spins[i] - spins[i - 1] if i else spins[i]  # the speed of the joint
            if not is_zero(link.damping):
                torque = torque - link.damping * turning
            if not is_zero(link.friction):
                torque = torque - dry_friction(link.friction, turning, JOINT_SLIP)
            loads[i] = loads[i] + torque
            if i:
                loads[i - 1] = loads[i - 1] - torque
        for i, j in combinations(range(len(spins)), 2):  # centrifugal terms
            coupling = self.links[i].length * moments[j] * (sines[i] * cosines[j] - cosines[i] * sines[j])
            loads[i] = loads[i] - coupling * squares[j]
            loads[j] = loads[j] + coupling * squares[i]
        if self.cart is None:
            return loads
        force = sum((moments[i] * sines[i] * squares[i] for i in range(len(spins))), drive[0])
        if not is_zero(self.cart.damping, self.cart.friction):
            speed = state[1]
            force = force - self.cart.damping * speed - dry_friction(self.cart.friction, speed, CART_SLIP)
        return [force, *loads]

    def drags(self) -> list[Value]:
        joints = [abs(link.damping) + abs(link.friction) / JOINT_SLIP for link in self.links]
        return joints if self.cart is None else [self.cart.damping + self.cart.friction / CART_SLIP, *joints]
