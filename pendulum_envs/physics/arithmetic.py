"""The functions that physics and tasks may use beside Python's operators.

They are NumPy's, or are made of NumPy's, so they take floats, arrays, and whatever else joins NumPy's
dispatch, as the engine's symbols do.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy import arctan2, ceil, cos, exp, floor, log, maximum, minimum, sign, sin, sqrt, tan, tanh

__all__ = [
    "Value",
    "Vector",
    "arctan2",
    "ceil",
    "clip",
    "cos",
    "exp",
    "floor",
    "given",
    "is_zero",
    "log",
    "maximum",
    "minimum",
    "nearest_integer",
    "sign",
    "sin",
    "sin_cos",
    "solve_symmetric",
    "sqrt",
    "tan",
    "tanh",
    "uniform",
    "where",
    "wrap",
]

Value: TypeAlias = Any  # a float, an array with one value for each env, or a symbol for either
Vector: TypeAlias = Sequence[Value] | np.ndarray

# Pi in two parts. The first has 33 bits, so its multiples are exact.
PI_HIGH, PI_LOW = 3.1415926534682512, 1.2154201013012384e-10

nearest_integer = np.rint


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    if isinstance(condition, Real | np.bool_):
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


def clip(value: Value, limit: Value) -> Value:
    """Within +-`limit`. At the limit itself, the slope is the one from inside."""
    return where(value > limit, limit, where(value < -limit, -limit, value))


def sin_cos(angle: Value) -> tuple[Value, Value]:
    return sin(angle), cos(angle)


def wrap(angle: Value) -> Value:
    """The same direction, in [-pi, pi]."""
    half_turns = 2.0 * nearest_integer(angle / math.tau)
    return angle - half_turns * PI_HIGH - half_turns * PI_LOW


def uniform(draw: Value) -> Value:
    """A standard normal number as one that is uniform on (-1, 1)."""
    scaled = draw / math.sqrt(2)
    return scaled.erf() if hasattr(scaled, "erf") else np.vectorize(math.erf)(scaled)[()]


def given(value: Value, default: Value) -> Value:
    """`value`, unless it was left out: None, or NaN in a table of numbers."""
    return default if value is None else where(value != value, default, value)


def is_zero(*values: Value) -> bool:
    """Whether all are plainly 0 in every env, so that their terms can be left out."""
    return all(isinstance(value, Real) and value == 0 for value in values)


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
