"""A rotary pendulum: a level arm on a DC motor, and at its end a thin pole that swings across it.

A positive angle of the pole leans the way that a positive speed of the arm carries it.
"""

from dataclasses import dataclass

from pendulum_envs.physics.arithmetic import Value, Vector, is_zero
from pendulum_envs.physics.plant import JOINT_SLIP, Link, Plant, dry_friction


@dataclass(frozen=True)
class Furuta(Plant):
    links: tuple[Link, ...]  # the pole alone
    gravity: Value
    arm: Link  # its damping includes the motor's back-EMF

    @property
    def first_link(self) -> int:
        return 1

    def mass_matrix(self, sines: Vector, cosines: Vector) -> list[list[Value]]:
        pole = self.links[0]
        sine = sines[0]
        cosine = cosines[0]
        around_the_motor = self.arm.joint_inertia(pole.mass) + pole.joint_inertia() * sine * sine
        coupling = self.arm.length * pole.moment() * cosine
        return [[around_the_motor, coupling], [coupling, pole.joint_inertia()]]

    def loads(self, state: Vector, sines: Vector, cosines: Vector, drive: Vector) -> list[Value]:
        pole = self.links[0]
        sine = sines[0]
        cosine = cosines[0]
        arm_speed = state[1]
        spin = state[3]
        # The factor that the arm's Coriolis torque and the pole's centrifugal torque share.
        gyroscopic = pole.joint_inertia() * sine * cosine * arm_speed
        loads = [
            self.arm.length * pole.moment() * sine * spin * spin - 2 * gyroscopic * spin,
            self.gravity * pole.moment() * sine + gyroscopic * arm_speed,
        ]
        for i, (link, speed) in enumerate(((self.arm, arm_speed), (pole, spin))):
            loads[i] = loads[i] + drive[i] - link.damping * speed
            if not is_zero(link.friction):
                loads[i] = loads[i] - dry_friction(link.friction, speed, JOINT_SLIP)
        return loads

    def drags(self) -> list[Value]:
        return [link.damping + link.friction / JOINT_SLIP for link in (self.arm, *self.links)]
