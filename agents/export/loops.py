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
MOST_READS = 16  # in one formula


@dataclass(eq=False)
class Array:
    """One of the function's arguments if it has a name, constant if it has values, and otherwise scratch."""

    size: int
    name: str | None = None
    values: np.ndarray | None = None


class Elements(NamedTuple):
    array: Array
    places: np.ndarray  # for each element of the tensor


class Tensor(NamedTuple):
    formula: str  # C, with a {} for each of `reads`
    reads: tuple[Elements, ...]

    @classmethod
    def of(cls, array: Array, shape: Sequence[int]) -> "Tensor":
        return cls("{}", (Elements(array, np.arange(array.size).reshape(shape)),))

    @classmethod
    def constant(cls, values: np.ndarray | float) -> "Tensor":
        values = np.asarray(values, np.float32)
        return cls.of(Array(values.size, values=values.ravel()), values.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reads[0].places.shape

    @property
    def is_cheap(self) -> bool:
        """Whether to work it out again is no dearer than to store it."""
        return len(self.reads) <= 2 and not re.search(r"\w\(", self.formula)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Tensor":
        """With its elements rearranged, as `move` rearranges those of a NumPy array."""
        return Tensor(self.formula, tuple(Elements(array, np.asarray(move(at))) for array, at in self.reads))

    def at(self, *index: object) -> "Tensor":
        return self.moved(lambda places: places[index])  # type: ignore[index]

    def reshaped(self, *shape: int) -> "Tensor":
        return self.moved(lambda places: places.reshape(shape))

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        return self.moved(lambda places: np.broadcast_to(places, shape))


Value = Tensor | np.ndarray | float  # what does not depend on the observation stays in NumPy


def as_tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor.constant(value)


def combined(formula: str, *tensors: Tensor) -> Tensor:
    """`formula` has a {0}, {1}, ... for each of the tensors."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    used = [tensors[int(number)].broadcast(shape) for number in re.findall(r"{(\d+)}", formula)]
    text = formula.format(*(tensor.formula for tensor in tensors))
    return Tensor(text, tuple(read for tensor in used for read in tensor.reads))


class Loop(NamedTuple):
    """For each element in turn, `target = value`. A sum reads its own target."""

    target: Elements
    value: Tensor


class Program:
    def __init__(self) -> None:
        self.loops: list[Loop] = []

    def assign(self, target: Tensor, value: Value) -> None:
        value = as_tensor(value)
        shape = np.broadcast_shapes(target.shape, value.shape)
        if math.prod(shape):
            self.loops.append(Loop(target.broadcast(shape).reads[0], value.broadcast(shape)))

    def new(self, shape: Sequence[int], value: Value | None = None) -> Tensor:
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
        result = combined(formula, *(self.reusable(t) if math.prod(t.shape) < size else t for t in tensors))
        return result if len(result.reads) <= MOST_READS else self.reusable(result)

    def reduce(self, formula: str, start: float, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        """`formula` takes the result so far and one more element. The axes stay, with a length of 1."""
        axes = [axis % len(tensor.shape) for axis in axes]
        result = self.new([1 if axis in axes else size for axis, size in enumerate(tensor.shape)], start)
        self.assign(result, combined(formula, result, tensor))
        return result

    def join(self, values: Sequence[Value], axis: int) -> Tensor:
        tensors = [as_tensor(value) for value in values]
        shape, start = list(tensors[0].shape), 0
        shape[axis] = sum(tensor.shape[axis] for tensor in tensors)
        result, before = self.new(shape), [slice(None)] * (axis % len(shape))
        for tensor in tensors:
            self.assign(result.at(*before, slice(start, start + tensor.shape[axis])), tensor)
            start += tensor.shape[axis]
        return result

    def dense(self, inputs: Tensor, weights: np.ndarray, biases: np.ndarray | float = 0.0) -> Tensor:
        """`inputs @ weights + biases`. The innermost loop runs along a row of weights, so it vectorises."""
        (count, width), outer = weights.shape, inputs.shape[:-1]
        padding = (0, -width % LANES if width > LANES else 0)
        rows = Tensor.constant(np.pad(weights, [(0, 0), padding]))
        inputs = self.reusable(inputs).at(..., None)
        sums = self.new((*outer, 1, rows.shape[1]), np.pad(np.broadcast_to(biases, width), padding))
        whole = count - count % INPUTS_A_PASS
        for passes in (
            [slice(first, whole, INPUTS_A_PASS) for first in range(INPUTS_A_PASS)],
            [slice(first, first + 1) for first in range(whole, count)],
        ):
            terms = [
                combined("{0} * {1}", inputs.at(..., some, slice(None)), rows.at(some)) for some in passes
            ]
            if terms:
                total = combined(" + ".join(f"{{{number}}}" for number in range(len(terms))), *terms)
                self.assign(sums, combined("{0} + ({1})", sums, total))
        return sums.at(..., 0, slice(width))
