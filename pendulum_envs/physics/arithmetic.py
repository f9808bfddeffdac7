"""The functions, beyond + - * / abs < > and |, that physics and tasks may use."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from pendulum_envs.engine.tracing import Lanes

Value: TypeAlias = Any  # a float, an array with one value for each env, or Lanes
Vector: TypeAlias = Sequence[Value]

# Pi in two parts. The first has 33 bits, so its multiples are exact.
_PI_HIGH, _PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
# Taylor's series, highest power first; on +-pi/2 the next terms are below 3e-16.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(10))]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in reversed(range(11))]


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    if isinstance(condition, Lanes):
        return condition.tape.apply("select", condition, if_true, if_false)
    return np.where(condition, if_true, if_false)


def clip(value: Value, limit: float) -> Value:
    return where(value > limit, limit, where(value < -limit, -limit, value))


def nearest_integer(value: Value) -> Value:
    return value.tape.apply("rint", value) if isinstance(value, Lanes) else np.rint(value)


def _polynomial(coefficients: list[float], x: Value) -> Value:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def sin_cos(angle: Value) -> tuple[Value, Value]:
    """Sine and cosine as polynomials, which vectorise where the library's do not."""
    half_turns = nearest_integer(angle / math.pi)
    rest = angle - half_turns * _PI_HIGH - half_turns * _PI_LOW
    sign = 1.0 - 2.0 * abs(half_turns - 2.0 * nearest_integer(half_turns * 0.5))
    square = rest * rest
    return _polynomial(_SINE, square) * (sign * rest), _polynomial(_COSINE, square) * sign


def sin(angle: Value) -> Value:
    return sin_cos(angle)[0]


def cos(angle: Value) -> Value:
    return sin_cos(angle)[1]


def wrap(angle: Value) -> Value:
    """The same direction, in [-pi, pi]."""
    half_turns = 2.0 * nearest_integer(angle / math.tau)
    return angle - half_turns * _PI_HIGH - half_turns * _PI_LOW


def solve_symmetric(matrix: Sequence[Vector], right: Vector) -> list[Value]:
    """Solve a positive definite system by elimination, reading the upper triangle only."""
    size, rows, solution = len(right), [list(row) for row in matrix], list(right)
    inverse_pivots = []
    for i in range(size):
        inverse_pivots.append(1.0 / rows[i][i])
        for j in range(i + 1, size):
            factor = rows[i][j] * inverse_pivots[i]
            solution[j] = solution[j] - factor * solution[i]
            for k in range(j, size):
                rows[j][k] = rows[j][k] - factor * rows[i][k]
    for i in reversed(range(size)):
        for j in range(i + 1, size):
            solution[i] = solution[i] - rows[i][j] * solution[j]
        solution[i] = solution[i] * inverse_pivots[i]
    return solution
