"""A rotary pendulum with the constants of Quanser's QUBE-Servo 2. The action is the motor's voltage."""

import math
from dataclasses import dataclass

from pendulum_envs.physics.arithmetic import Value, Vector
from pendulum_envs.physics.furuta import Furuta
from pendulum_envs.tasks.base import Channel, Pose
from pendulum_envs.tasks.docstrings import explains_inherited_arguments
from pendulum_envs.tasks.rigid import OnePole, make_link
from pendulum_envs.tasks.rules import POSITIVE, OneOrEach, Rule, each


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class FurutaSwingUp(OnePole):
    """`FurutaSwingUp-v0`: a motor turns a level arm, to swing up the pole at its end and hold it.

    The state is `(arm, arm_dot, theta, theta_dot)`, where a `theta` of 0 is upright. The action is the
    motor's voltage. The reward is the tip's height, scaled to [0, 1].

    :param arm_mass: In kg. The arm is a uniform rod.
    :param arm_length: In m.
    :param arm_limit: In rad. An arm beyond it terminates the episode.
    :param damping: The viscous friction in N m s: the arm's and the pole's, or one number for both.
    :param friction: The dry friction in N m: the arm's and the pole's, or one number for both.
    :param resistance: The motor's, in ohm.
    :param motor_constant: In N m/A. It also gives the back-EMF.
    :param max_voltage: The voltage at an action of 1, in V.
    """

    usual_spin = 25.0
    longest_substep = 0.005
    often_zero = (("friction",),)

    gravity: float = 9.81
    arm_mass: float = 0.095
    arm_length: float = 0.085
    arm_limit: float = math.radians(135)
    pole_mass: float = 0.024
    pole_length: float = 0.129
    damping: OneOrEach = (2.7e-4, 5e-5)
    resistance: float = 8.4
    motor_constant: float = 0.042
    max_voltage: float = 3.0

    @property
    def n_motors(self) -> int:
        return 1

    def action_limits(self) -> list[tuple[float, str]]:
        return [(self.max_voltage, "V")]

    @property
    def plant(self) -> Furuta:
        arm_damping, pole_damping = each(self.damping, 2)
        arm_friction, pole_friction = each(self.friction, 2)
        back_emf = self.motor_constant * self.motor_constant / self.resistance  # brakes as damping does
        arm = make_link(self.arm_mass, self.arm_length, None, None, arm_damping + back_emf, arm_friction)
        return Furuta((self.pole(pole_damping, pole_friction),), self.gravity, arm)

    def drive(self, action: Vector) -> Vector:
        return [self.motor_constant * self.max_voltage / self.resistance * action[0], 0]

    def base_channels(self) -> list[Channel]:
        return [Channel("arm", self.arm_limit, unit="rad"), Channel("arm_dot", 15.0, unit="rad/s")]

    def motor_energy(self) -> Value:
        return 2 * self.drive([1.0])[0]  # over two radians

    def pose(self, state: Vector, action: Vector) -> Pose:
        arm = (state[0], self.arm_length)
        return Pose(None, [state[2]], [self.pole_length], [0], force=action[0], track=self.arm_limit, arm=arm)

    def rules(self) -> dict[str, Rule]:
        positive = ("arm_mass", "arm_length", "arm_limit", "resistance", "motor_constant", "max_voltage")
        of_both_joints = dict.fromkeys(("damping", "friction"), Rule(low=0, size=2))
        return super().rules() | dict.fromkeys(positive, POSITIVE) | of_both_joints
