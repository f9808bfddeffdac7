"""The functions that physics and tasks may use beside Python's operators.

They are NumPy's, or are made of NumPy's, so they take floats, arrays, and whatever else joins NumPy's
dispatch, as the engine's symbols do.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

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

# To whoever writes a task, a value is a float. The same code also runs on an array with a value for each
# env, and on the engine's symbols, which no static type covers.
if TYPE_CHECKING:
    Value: TypeAlias = Any
else:
    Value = float
Vector: TypeAlias = Sequence[Value] | np.ndarray

# Pi in two parts. The first has 33 bits, so its multiples are exact.
PI_HIGH = 3.1415926534682512
PI_LOW = 1.2154201013012384e-10

nearest_integer = np.rint


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    """One of two values, in place of an `if`. Both are computed.

    :param condition: A comparison, or several joined by `&` and `|`.
    :param if_true: The result where it holds.
    :param if_false: The result elsewhere.
    """
    if isinstance(condition, Real | np.bool_):
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


def clip(value: Value, limit: Value) -> Value:
    """The value, kept within a limit on either side of 0.

    :param value: Any number.
    :param limit: The largest size of the result. At the limit itself, the slope is the one from inside.
    """
    return where(value > limit, limit, where(value < -limit, -limit, value))


def sin_cos(angle: Value) -> tuple[Value, Value]:
    """The sine and the cosine.

    :param angle: In rad.
    """
    return sin(angle), cos(angle)


def wrap(angle: Value) -> Value:
    """The same direction, in [-pi, pi].

    :param angle: In rad.
    """
    half_turns = 2.0 * nearest_integer(angle / math.tau)
    return angle - half_turns * PI_HIGH - half_turns * PI_LOW


def uniform(draw: Value) -> Value:
    """A random number that is uniform on (-1, 1).

    :param draw: A standard normal number, such as one of the `noise` of `start`.
    """
    scaled = draw / math.sqrt(2)
    return scaled.erf() if hasattr(scaled, "erf") else np.vectorize(math.erf)(scaled)[()]


def given(value: Value, default: Value) -> Value:
    """A constant, or its default if it was left out.

    :param value: The constant. Left out, it is None, or NaN in a table of numbers.
    :param default: What takes its place then.
    """
    return default if value is None else where(value != value, default, value)


def is_zero(*values: Value) -> bool:
    """Whether all are 0 in every env, so that their terms can be left out.

    :param values: Constants. Only a plain number counts as 0, never a symbol or an array.
    """
    return all(isinstance(value, Real) and value == 0 for value in values)


def solve_symmetric(matrix: Sequence[Vector], right: Vector) -> list[Value]:
    """Solve `matrix @ x = right` for `x`, by elimination.

    :param matrix: The rows of a positive definite matrix. Only its upper triangle is read.
    :param right: The right-hand side.
    """
    size = len(right)
    rows = [list(row) for row in matrix]
    solution = list(right)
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
