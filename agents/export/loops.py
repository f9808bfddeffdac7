"""A program of plain loops over arrays of floats, and the tensors that it is built from.

A tensor is a formula in elements of arrays. Slicing or transposing it only changes which elements, and
arithmetic only lengthens the formula, so neither costs a loop or any memory.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LANES = 4  # rows of weights are padded to whole vectors, or compilers would not vectorise them at -O2
INPUTS_A_PASS = 4  # a dense layer adds this many inputs to its sums for each time that it loads them
MAX_READS = 16  # in one formula


@dataclass(eq=False)
class Array:
    """One of the function's arguments if it has a name, constant if it has values, and otherwise scratch."""

    size: int
    name: str | None = None
    values: np.ndarray | None = None

    @property
    def is_scratch(self) -> bool:
        return self.name is None and self.values is None


class Elements(NamedTuple):
    """For each element of a tensor, its place in an array."""

    array: Array
    places: np.ndarray


class Tensor(NamedTuple):
    """`formula` is C, with a {} for each of `reads`."""

    formula: str
    reads: tuple[Elements, ...]

    @classmethod
    def of(cls, array: Array, shape: Sequence[int]) -> "Tensor":
        """The whole array, with the last index running fastest."""
        places = np.arange(array.size).reshape(shape)
        return cls("{}", (Elements(array, places),))

    @classmethod
    def constant(cls, values: np.ndarray | float) -> "Tensor":
        values = np.asarray(values, np.float32)
        return cls.of(Array(values.size, values=values.ravel()), values.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reads[0].places.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_cheap(self) -> bool:
        """Whether computing it again costs no more than storing it."""
        calls_a_function = re.search(r"\w\(", self.formula)
        return len(self.reads) <= 2 and not calls_a_function

    def rearranged(self, rearrange: Callable[[np.ndarray], np.ndarray]) -> "Tensor":
        """With its elements where `rearrange` puts those of a NumPy array."""
        reads = tuple(Elements(array, np.asarray(rearrange(places))) for array, places in self.reads)
        return Tensor(self.formula, reads)

    def at(self, *index: object) -> "Tensor":
        """As `array[index]` in NumPy."""
        return self.rearranged(lambda places: places[index])  # type: ignore[index]

    def reshaped(self, *shape: int) -> "Tensor":
        return self.rearranged(lambda places: places.reshape(shape))

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        return self.rearranged(lambda places: np.broadcast_to(places, shape))


Value = Tensor | np.ndarray | float  # what does not depend on the observation stays in NumPy


def as_tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor.constant(value)


def combined(formula: str, *tensors: Tensor) -> Tensor:
    """`formula` has a {0}, {1}, ... for each of the tensors."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    reads: list[Elements] = []
    for number in re.findall(r"{(\d+)}", formula):
        reads += tensors[int(number)].broadcast(shape).reads
    text = formula.format(*(tensor.formula for tensor in tensors))
    return Tensor(text, tuple(reads))


class Loop(NamedTuple):
    """For each element in turn, `target = value`. A sum reads its own target."""

    target: Elements
    value: Tensor


class Program:
    """The loops so far. Its methods add those that their results need."""

    def __init__(self) -> None:
        self.loops: list[Loop] = []

    def assign(self, target: Tensor, value: Value) -> None:
        value = as_tensor(value)
        shape = np.broadcast_shapes(target.shape, value.shape)
        if math.prod(shape) > 0:
            self.loops.append(Loop(target.broadcast(shape).reads[0], value.broadcast(shape)))

    def new(self, shape: Sequence[int], value: Value | None = None) -> Tensor:
        """A scratch array, filled with `value` if one is given."""
        tensor = Tensor.of(Array(math.prod(shape)), shape)
        if value is not None:
            self.assign(tensor, value)
        return tensor

    def reusable(self, value: Value) -> Tensor:
        """In a form whose elements can be read many times."""
        tensor = as_tensor(value)
        return tensor if tensor.is_cheap else self.new(tensor.shape, tensor)

    def apply(self, formula: str, *values: Value) -> Tensor:
        """Element by element, with broadcasting."""
        tensors = [as_tensor(value) for value in values]
        size = math.prod(np.broadcast_shapes(*(tensor.shape for tensor in tensors)))
        operands = [self.reusable(tensor) if tensor.size < size else tensor for tensor in tensors]
        result = combined(formula, *operands)
        return result if len(result.reads) <= MAX_READS else self.reusable(result)

    def reduce(self, formula: str, start: float, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        """`formula` takes the result so far and one more element. The axes stay, with a length of 1."""
        shape = list(tensor.shape)
        for axis in axes:
            shape[axis] = 1
        result = self.new(shape, start)
        self.assign(result, combined(formula, result, tensor))
        return result

    def concatenate(self, values: Sequence[Value], axis: int) -> Tensor:
        tensors = [as_tensor(value) for value in values]
        shape = list(tensors[0].shape)
        shape[axis] = sum(tensor.shape[axis] for tensor in tensors)
        result = self.new(shape)
        earlier_axes = [slice(None)] * (axis % len(shape))
        start = 0
        for tensor in tensors:
            end = start + tensor.shape[axis]
            self.assign(result.at(*earlier_axes, slice(start, end)), tensor)
            start = end
        return result

    def dense(self, inputs: Tensor, weights: np.ndarray, biases: np.ndarray | float = 0.0) -> Tensor:
        """`inputs @ weights + biases`. The innermost loop runs along a row of weights, so it vectorises."""
        n_inputs, n_outputs = weights.shape
        padding = (0, -n_outputs % LANES if n_outputs > LANES else 0)
        rows = Tensor.constant(np.pad(weights, [(0, 0), padding]))
        padded_biases = np.pad(np.broadcast_to(biases, n_outputs), padding)
        column = self.reusable(inputs).at(..., None)
        sums = self.new((*inputs.shape[:-1], 1, rows.shape[1]), padded_biases)
        # One loop takes the inputs in whole groups, and a second those that are left over.
        n_grouped = n_inputs - n_inputs % INPUTS_A_PASS
        grouped = [slice(first, n_grouped, INPUTS_A_PASS) for first in range(INPUTS_A_PASS)]
        left_over = [slice(first, first + 1) for first in range(n_grouped, n_inputs)]
        for parts in (grouped, left_over):
            terms = [
                combined("{0} * {1}", column.at(..., part, slice(None)), rows.at(part)) for part in parts
            ]
            if terms:
                sum_of_terms = " + ".join(f"{{{number}}}" for number in range(len(terms)))
                self.assign(sums, combined("{0} + ({1})", sums, combined(sum_of_terms, *terms)))
        return sums.at(..., 0, slice(n_outputs))
