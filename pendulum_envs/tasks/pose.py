"""What there is to draw, for the window and for pixel observations alike."""

import math
from typing import NamedTuple

from pendulum_envs.physics.arithmetic import Value, Vector, maximum, sin_cos

ELEVATION = math.radians(25)  # a rotary pendulum is seen from this far above


class Pose(NamedTuple):
    """What to draw: a chain of links on a fixed pivot, on a cart or on a rotary arm.

    :param cart: The cart's position in m, or None if there is no cart.
    :param angles: Each link's angle in rad from upright, from the base out. Positive leans to the right.
    :param lengths: Each link's length in m.
    :param torques: The torque in each joint as a share of its limit, which is drawn as an arc.
    :param force: The force on the cart or the arm as a share of its limit, which is drawn as an arrow.
    :param track: Half the track's length in m, or the arm's limit in rad.
    :param arm: The angle in rad and the length in m of a rotary arm, or None if there is none.
    :param goal: +1 for each link that should be up and -1 for each that should be down, if that is shown.
    """

    cart: Value | None
    angles: Vector
    lengths: Vector
    torques: Vector
    force: Value = 0.0
    track: Value = 0.0
    arm: tuple[Value, Value] | None = None
    goal: Vector = ()

    def arm_end(self, angle: Value) -> tuple[Value, Value]:
        """Where the arm ends in the picture, in m to the right and up.

        :param angle: The arm's angle. At 0 it points at the viewer.
        """
        assert self.arm is not None
        _, length = self.arm
        sine, cosine = sin_cos(angle)
        return length * sine, -length * cosine * math.sin(ELEVATION)

    def joints(self) -> list[tuple[Value, Value]]:
        """Where each link starts, then the tip: m to the right and up."""
        # `sideways` and `upwards` span the plane that the links swing in, as the picture shows it.
        if self.arm is None:
            points = [(0.0 if self.cart is None else self.cart, 0.0)]
            sideways = (1.0, 0.0)
            upwards = 1.0
        else:
            arm_angle, _ = self.arm
            sine, cosine = sin_cos(arm_angle)
            points = [self.arm_end(arm_angle)]
            sideways = (cosine, sine * math.sin(ELEVATION))
            upwards = math.cos(ELEVATION)
        for angle, length in zip(self.angles, self.lengths, strict=True):
            x, y = points[-1]
            sine, cosine = sin_cos(angle)
            x = x + length * sine * sideways[0]
            y = y + length * (sine * sideways[1] + cosine * upwards)
            points.append((x, y))
        return points

    def extent(self) -> tuple[Value, Value]:
        """Half the width and half the height that a picture needs, in m."""
        reach = sum(self.lengths)
        if self.arm is not None:
            _, length = self.arm
            return reach + length, reach + length * math.sin(ELEVATION)
        half_width = reach if self.cart is None else maximum(self.track, reach)
        return half_width, reach
