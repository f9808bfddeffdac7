"""The classical Runge-Kutta method."""

from collections.abc import Callable

from pendulum_envs.physics.arithmetic import Vector


def rk4_step(derivative: Callable[[Vector], Vector], state: Vector, dt: float) -> Vector:
    def along(start: Vector, slope: Vector, time: float) -> Vector:
        return [value + time * rate for value, rate in zip(start, slope, strict=True)]

    slope = derivative(state)
    result = along(state, slope, dt / 6)
    for lead, weight in ((dt / 2, dt / 3), (dt / 2, dt / 3), (dt, dt / 6)):
        slope = derivative(along(state, slope, lead))
        result = along(result, slope, weight)
    return result
