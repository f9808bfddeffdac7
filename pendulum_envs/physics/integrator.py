"""The classical Runge-Kutta method, and how short its steps must be."""

import functools
from collections.abc import Callable

from pendulum_envs.physics.arithmetic import Value, Vector, maximum, sqrt
from pendulum_envs.physics.plant import Plant

# Chosen by measurement: docs/results/accuracy.md gives the energy drift that they lead to.
WHIP_STEPS = 0.94
MORE_FOR_TWO_LINKS = 1.2


def rk4_step(derivative: Callable[[Vector], Vector], state: Vector, dt: Value) -> Vector:
    """The state `dt` later, given its rate of change as a function of the state."""

    def along(start: Vector, slope: Vector, time: Value) -> Vector:
        return [value + time * rate for value, rate in zip(start, slope, strict=True)]

    slope = derivative(state)
    result = along(state, slope, dt / 6)
    for lead, weight in ((dt / 2, dt / 3), (dt / 2, dt / 3), (dt, dt / 6)):
        slope = derivative(along(state, slope, lead))
        result = along(result, slope, weight)
    return result


def steps_a_second(plant: Plant, energy: Value) -> Value:
    """How many RK4 steps a second the plant needs while it moves with this much energy."""
    mobilities = plant.mobilities()
    # The spin of the lightest joint, were all the energy to gather in it as in a whip's end.
    whip = sqrt(2 * energy * functools.reduce(maximum, mobilities[plant.first_link :]))
    # Steps grow faster than that spin, as its power 11/8, since an episode then holds more swings too.
    fourth_root = sqrt(sqrt(whip))
    for_accuracy = WHIP_STEPS * whip * fourth_root * sqrt(fourth_root)
    for_accuracy *= MORE_FOR_TWO_LINKS if len(plant.links) == 2 else 1.0
    # A step must not outlast the time in which friction could stop a joint.
    for_stability = sum(drag * mobility for drag, mobility in zip(plant.drags(), mobilities, strict=True))
    return maximum(for_accuracy, for_stability)
