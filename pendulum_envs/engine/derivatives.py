"""Exact derivatives of a graph, by the chain rule, along one direction at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pendulum_envs.engine.tracing import Symbol, operands

# An operation's slopes by each of its operands, from its result and those operands.
_SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "multiply": lambda _, a, b: (b, a),
    "divide": lambda y, _, b: (1 / b, -y * (1 / b)),
    "absolute": lambda _, a: (np.sign(a),),
    "sqrt": lambda y, _: (0.5 / y,),
    "sin": lambda _, a: (np.cos(a),),
    "cos": lambda _, a: (-np.sin(a),),
    "tan": lambda y, _: (1 + y * y,),
    "exp": lambda y, _: (y,),
    "expm1": lambda y, _: (y + 1,),
    "log": lambda _, a: (1 / a,),
    "log1p": lambda _, a: (1 / (1 + a),),
    "log2": lambda _, a: (1 / math.log(2) / a,),
    "log10": lambda _, a: (1 / math.log(10) / a,),
    "tanh": lambda y, _: (1 - y * y,),
    "sinh": lambda _, a: (np.cosh(a),),
    "cosh": lambda _, a: (np.sinh(a),),
    "arcsin": lambda _, a: (1 / np.sqrt(1 - a * a),),
    "arccos": lambda _, a: (-1 / np.sqrt(1 - a * a),),
    "arctan": lambda _, a: (1 / (1 + a * a),),
    "arctan2": lambda _, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "erf": lambda _, a: (2 / math.sqrt(math.pi) * np.exp(-a * a),),
    "power": lambda y, a, b: (b * a ** (b - 1), y * np.log(a)),
    "fmod": lambda _, a, b: (1.0, -np.trunc(a / b)),
}


def slopes(outputs: list[Symbol], inputs: list[Symbol], input_slopes: list[Symbol]) -> list[Any]:
    """How fast the outputs change when the inputs change at these rates. The integer 0 is no change."""
    graph = inputs[0].graph
    found: dict[int, Any] = {value.place: slope for value, slope in zip(inputs, input_slopes, strict=True)}
    for place in range(max(output.place for output in outputs) + 1):
        operation = graph.operations[place]
        name = operation[0]
        places = operands(operation)
        if not any(operand in found for operand in places):
            continue
        values = [Symbol(graph, operand) for operand in places]
        rates = [found.get(operand, 0) for operand in places]
        if name == "add":
            slope = rates[0] + rates[1]
        elif name == "subtract":
            slope = rates[0] - rates[1]
        elif name == "negative":
            slope = -rates[0]
        elif name == "where":
            slope = np.where(values[0], *rates[1:])
        elif name in _SLOPES:
            factors = zip(_SLOPES[name](Symbol(graph, place), *values), rates, strict=True)
            slope = sum(factor * rate for factor, rate in factors if isinstance(rate, Symbol))
        else:  # comparisons and rounding are flat
            continue
        found[place] = slope
    return [found.get(output.place, 0) for output in outputs]
