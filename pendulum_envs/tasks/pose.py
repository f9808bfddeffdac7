"""What there is to draw, for the window and for pixel observations alike."""

import math
from typing import NamedTuple

from pendulum_envs.physics.arithmetic import Value, Vector, maximum, sin_cos

ELEVATION = math.radians(25)  # a rotary pendulum is seen from this far above


class Pose(NamedTuple):
    cart: Value | None
    angles: Vector  # from upright
    lengths: Vector
    torques: Vector  # in each joint, as a share of the limit
    force: Value = 0.0  # on the cart or the arm, likewise
    track: Value = 0.0  # half its length, or the arm's limit in rad
    arm: tuple[Value, Value] | None = None  # the angle and the length of a rotary arm
    goal: Vector = ()  # +1 for each link that should be up, -1 for down

    def arm_end(self, angle: Value) -> tuple[Value, Value]:
        """At an angle of 0 the arm points at the viewer."""
        assert self.arm is not None
        sine, cosine = sin_cos(angle)
        return self.arm[1] * sine, -self.arm[1] * cosine * math.sin(ELEVATION)

    def joints(self) -> list[tuple[Value, Value]]:
        """Where each link starts, then the tip: m to the right and up."""
        if self.arm is None:
            points, sideways, upwards = [(0.0 if self.cart is None else self.cart, 0.0)], (1.0, 0.0), 1.0
        else:
            sine, cosine = sin_cos(self.arm[0])
            points, sideways = [self.arm_end(self.arm[0])], (cosine, sine * math.sin(ELEVATION))
            upwards = math.cos(ELEVATION)
        for angle, length in zip(self.angles, self.lengths, strict=True):
            (x, y), (sine, cosine) = points[-1], sin_cos(angle)
            points.append(
                (x + length * sine * sideways[0], y + length * (sine * sideways[1] + cosine * upwards))
            )
        return points

    def extent(self) -> tuple[Value, Value]:
        """Half the width and half the height that a picture needs, in m."""
        reach = sum(self.lengths)
        if self.arm is not None:
            return reach + self.arm[1], reach + self.arm[1] * math.sin(ELEVATION)
        return reach if self.cart is None else maximum(self.track, reach), reach
