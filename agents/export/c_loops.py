"""Loops as C statements, and the constant arrays that those read."""

import math
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from agents.export.loops import LANES, Array, Elements, Loop

INDENT = "    "
SHORT_MAX = 32_767  # also the most that an int holds on a small microcontroller
_BYTES = {"float": 4, "short": 2, "long": 4}
_NUMBERS_A_LINE = 8


def literals(values: np.ndarray) -> list[str]:
    """The shortest text that gives back each float32."""
    macros = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    return [macros.get(text, f"{text}f") for text in values.astype(str).tolist()]


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line for line in lines]


def _lifetimes(loops: Sequence[Loop]) -> dict[Array, range]:
    """For each scratch array, the numbers of the loops from its first use to its last."""
    lifetimes: dict[Array, range] = {}
    for number, loop in enumerate(loops):
        for array, _ in (loop.target, *loop.value.reads):
            if array.is_scratch:
                first = lifetimes[array].start if array in lifetimes else number
                lifetimes[array] = range(first, number + 1)
    return lifetimes


def _lay_out_scratch(loops: Sequence[Loop]) -> dict[Array, int]:
    """Where each scratch array starts in `work`. Those that are never needed together share their place."""
    lifetimes = _lifetimes(loops)
    starts: dict[Array, int] = {}
    for array in sorted(lifetimes, key=lambda array: -array.size):
        lifetime = lifetimes[array]
        start = 0
        for other in sorted(starts, key=lambda other: starts[other]):
            live_together = lifetimes[other].start < lifetime.stop and lifetime.start < lifetimes[other].stop
            if live_together and starts[other] < start + array.size:
                end_of_other = starts[other] + other.size
                start = max(start, math.ceil(end_of_other / LANES) * LANES)
        starts[array] = start
    return starts


class LoopWriter:
    """Writes loops, and collects the constant arrays that they turn out to need.

    Their names start with `prefix`, and `qualifiers` go before their types.
    """

    def __init__(self, loops: Sequence[Loop], prefix: str, qualifiers: str) -> None:
        self._prefix = prefix
        self._qualifiers = qualifiers
        self._starts = _lay_out_scratch(loops)
        self.work_size = max((start + array.size for array, start in self._starts.items()), default=0)
        sizes = [array.size for loop in loops for array, _ in loop.value.reads]
        self._counter_type = "int" if max([self.work_size, *sizes]) <= SHORT_MAX else "long"
        self._constant_names: dict[tuple[str, bytes], str] = {}
        self.constant_definitions: list[str] = []
        self.constant_bytes = 0

    def lines(self, loop: Loop) -> list[str]:
        """A `for` for each of its axes, with the counters i0, i1, ..., around one assignment."""
        shape = loop.target.places.squeeze().shape
        target = self._element(loop.target)
        # What stays the same in the innermost loop is read before it, since the compiler cannot tell.
        invariants: dict[str, str] = {}
        reads = []
        for elements in loop.value.reads:
            text = self._element(elements)
            places = elements.places.squeeze()
            is_variable = elements.array.values is None and elements.array is not loop.target.array
            if shape and is_variable and (places == places[..., :1]).all():
                text = invariants.setdefault(text, f"x{len(invariants)}")
            reads.append(text)
        statement = f"{target} = {loop.value.formula.format(*reads)};"
        lines = textwrap.wrap(
            statement, 100, subsequent_indent=INDENT, break_long_words=False, break_on_hyphens=False
        )
        for axis, size in reversed(list(enumerate(shape))):
            head = f"for ({self._counter_type} i{axis} = 0; i{axis} < {size}; i{axis}++)"
            is_block = lines[0] == "{"
            lines = [f"{head} {{", *lines[1:]] if is_block else [head, *indented(lines)]
            if invariants and axis == len(shape) - 1:
                declarations = [f"const float {name} = {text};" for text, name in invariants.items()]
                lines = ["{", *indented([*declarations, *lines]), "}"]
        return lines

    def _element(self, elements: Elements) -> str:
        array = elements.array
        places = elements.places.squeeze()
        if array.values is None:
            return f"{array.name or 'work'}[{self._index(places, self._starts.get(array, 0))}]"
        values = array.values[places.ravel()]
        if (values == values[0]).all():
            (literal,) = literals(values[:1])
            return f"({literal})" if literal.startswith("-") else literal
        return f"{self._constant(array.values)}[{self._index(places)}]"

    def _index(self, places: np.ndarray, start: int = 0) -> str:
        """A sum with a term for each counter. A table stands in where the places do not go by even steps."""
        first = int(places.flat[0])
        corner = (0,) * (places.ndim - 1)
        offsets_by_axis = [np.moveaxis(places, axis, -1)[corner] - first for axis in range(places.ndim)]
        is_a_sum = np.array_equal(places, first + sum(np.ix_(*offsets_by_axis)))
        if not is_a_sum:
            flat_index = self._index(np.arange(places.size).reshape(places.shape))
            return f"{self._constant(start + places.ravel())}[{flat_index}]"
        terms = [str(start + first)] if start + first else []
        for axis, offsets in enumerate(offsets_by_axis):
            stride = offsets[1]
            if not np.array_equal(offsets, stride * np.arange(len(offsets))):
                terms.append(f"{self._constant(offsets)}[i{axis}]")
            elif stride == 1:
                terms.append(f"i{axis}")
            elif stride != 0:
                terms.append(f"{stride} * i{axis}")
        return " + ".join(terms) or "0"

    def _constant(self, values: np.ndarray) -> str:
        """The name of an array of these values. Equal arrays are defined once."""
        is_float = values.dtype.kind == "f"
        if is_float:
            c_type = "float"
        elif np.abs(values).max() <= SHORT_MAX:
            c_type = "short"
        else:
            c_type = "long"
        key = (c_type, values.tobytes())
        if key not in self._constant_names:
            name = f"{self._prefix}{'numbers' if is_float else 'places'}{len(self._constant_names)}"
            texts = literals(values) if is_float else [str(value) for value in values.tolist()]
            self._constant_names[key] = name
            self._define_constant(c_type, name, texts)
        return self._constant_names[key]

    def _define_constant(self, c_type: str, name: str, texts: list[str]) -> None:
        line_starts = range(0, len(texts), _NUMBERS_A_LINE)
        lines = [", ".join(texts[first : first + _NUMBERS_A_LINE]) for first in line_starts]
        body = ",\n".join(indented(lines))
        self.constant_definitions.append(
            f"{self._qualifiers} {c_type} {name}[{len(texts)}] = {{\n{body}\n}};"
        )
        self.constant_bytes += _BYTES[c_type] * len(texts)
