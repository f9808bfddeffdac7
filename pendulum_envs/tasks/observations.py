"""The ways to observe a state: angles, cosines and sines, noisy sensors or a picture."""

import math
import operator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pendulum_envs.physics.arithmetic import (
    Value,
    Vector,
    clip,
    minimum,
    nearest_integer,
    sin_cos,
    where,
    wrap,
)
from pendulum_envs.tasks.pose import Pose

SATURATION = 1.5  # sensors read up to this many times a value's usual range
STROKE = ("x0", "y0", "x1", "y1", "radius", "grey")  # in pixels from the top left corner, and out of 255


class Channel(NamedTuple):
    """One observed value.

    :param name: What `observation_names` calls it.
    :param usual: The size that it seldom exceeds. This gives `observation_ranges`, and scales it for sensors.
    :param bound: The size that it never exceeds. This gives the observation space.
    :param periodic: Whether it is an angle in rad. With a `bound` of pi, it is observed wrapped.
    :param unit: Its unit, such as `"rad/s"`, or `"1"` for a pure number. Exported policies state it.
    """

    name: str
    usual: Value
    bound: float = math.inf
    periodic: bool = False
    unit: str = ""

    def bounded(self, value: Value) -> Value:
        """The value within `bound`: wrapped if it is an angle, and else clipped.

        :param value: Any value of this channel.
        """
        if self.bound == math.inf:
            return value
        return wrap(value) if self.periodic else clip(value, self.bound)


Reading = tuple[Channel, Value]


def angles(readings: list[Reading]) -> list[Reading]:
    """The values themselves. An angle with a bound is wrapped."""
    return [(channel, channel.bounded(value) if channel.periodic else value) for channel, value in readings]


def trig(readings: list[Reading]) -> list[Reading]:
    """Each angle as its cosine and its sine."""
    observed = []
    for channel, value in readings:
        if channel.periodic:
            sine, cosine = sin_cos(value)
            observed += [
                (Channel(f"cos({channel.name})", 1.0, 1.0, unit="1"), cosine),
                (Channel(f"sin({channel.name})", 1.0, 1.0, unit="1"), sine),
            ]
        else:
            observed.append((channel, value))
    return observed


def sensors(readings: list[Reading], spread: Value, noise: Vector) -> list[Reading]:
    """Fixed mixtures, of unit length, of the scaled values and of each angle's sine and cosine."""
    signals: list[Value] = []
    for channel, value in readings:
        signals += sin_cos(value) if channel.periodic else [clip(value / channel.usual, SATURATION)]
    # The legacy generator, because NumPy promises never to change its stream.
    mixtures = np.random.RandomState(0).normal(size=(len(noise), len(signals)))
    mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)
    observed = []
    for number, (mixture, draw) in enumerate(zip(mixtures, noise, strict=True), start=1):
        terms = map(operator.mul, signals, mixture.tolist())
        observed.append((Channel(f"sensor{number}", SATURATION, unit="1"), sum(terms, spread * draw)))
    return observed


def strokes(pose: Pose, width: int, height: int) -> list[Reading]:
    """The lines that make up a small picture, from a fixed camera. The env paints them."""
    half_width, half_height = pose.extent()
    pen = max(0.8, min(width, height) / 45)
    scale = minimum((width / 2 - 5 * pen) / half_width, (height / 2 - 2 * pen) / half_height)
    joints = [(width / 2 + scale * x, height / 2 - scale * y) for x, y in pose.joints()]
    x, y = joints[0]
    lines = []
    if pose.cart is not None:
        lines.append((x - 1.5 * pen, y, x + 1.5 * pen, y, 2 * pen, 110.0))
    if pose.arm is not None:
        lines.append((width / 2, height / 2, x, y, 1.5 * pen, 110.0))
    for link, (start, end) in enumerate(pairwise(joints)):  # each in its own grey, to tell them apart
        lines.append((*start, *end, pen, 255.0 - 110.0 * link / len(pose.angles)))
    for link, sign in enumerate(pose.goal):  # a dot in the top left corner if up, the bottom left if down
        dot = ((2 + 4 * link) * pen, height / 2 - sign * (height / 2 - 2 * pen))
        lines.append((*dot, *dot, pen, 255.0))
    return [(Channel(name, 1.0), value) for line in lines for name, value in zip(STROKE, line, strict=True)]


def measured(reading: Reading, spread: Value, draw: Value, step: Value) -> Value:
    """As a rig reads it: with noise, then rounded to its encoder's step."""
    channel, value = reading
    noisy = value + spread * draw
    if channel.periodic:
        noisy = channel.bounded(noisy)  # first, so that the result is a whole number of steps
    rounded = where(step > 0, step * nearest_integer(noisy / step), noisy)
    rounded = rounded if channel.bound == math.inf else clip(rounded, channel.bound)
    return where((spread > 0) | (step > 0), rounded, value)
