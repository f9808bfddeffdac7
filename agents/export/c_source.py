"""A program of loops as one C99 file."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import spaces

from agents.export.controller import Controller
from agents.export.loops import LANES, Array, Elements, Loop, Program

# What libm lacks. Each passes NaN on, as torch does; `fmaxf` would turn it into a limit.
FUNCTIONS = {
    "larger": ("a, b", "a > b || a != a ? a : b"),
    "smaller": ("a, b", "a < b || a != a ? a : b"),
    "square": ("x", "x * x"),
    "sign": ("x", "x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x"),
    "relu": ("x", "x < 0.0f ? 0.0f : x"),
    "leaky_relu": ("x, slope", "x < 0.0f ? slope * x : x"),
    "elu": ("x, alpha", "x < 0.0f ? alpha * expm1f(x) : x"),
    "sigmoid": ("x", "1.0f / (1.0f + expf(-x))"),
    "softplus": ("x", "x > 20.0f ? x : log1pf(expf(x))"),
    "softsign": ("x", "x / (1.0f + fabsf(x))"),
    "mish": ("x", "x * tanhf(log1pf(expf(x)))"),
    "hard_swish": ("x", "x < -3.0f ? 0.0f : x > 3.0f ? x : x * (x + 3.0f) / 6.0f"),
}
INDENT = "    "
SHORT_MAX = 32_767  # also the most that an int holds on a small microcontroller


def _literals(values: np.ndarray) -> list[str]:
    """The shortest text that gives back each float32."""
    names = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    return [names.get(text) or f"{text}f" for text in values.astype(str).tolist()]


def _lay_out_scratch(loops: Sequence[Loop]) -> dict[Array, int]:
    """Where each scratch array starts in `work`. Those that are never needed together share their place."""
    lives: dict[Array, list[int]] = {}
    for number, loop in enumerate(loops):
        for array, _ in (loop.target, *loop.value.reads):
            if array.name is None and array.values is None:
                lives.setdefault(array, [number, number])[1] = number
    starts: dict[Array, int] = {}
    for array in sorted(lives, key=lambda array: -array.size):
        (first, last), start = lives[array], 0
        for other in sorted(starts, key=starts.__getitem__):
            together = lives[other][0] <= last and first <= lives[other][1]
            if together and starts[other] < start + array.size:
                start = max(start, math.ceil((starts[other] + other.size) / LANES) * LANES)
        starts[array] = start
    return starts


class _Writer:
    """Writes loops, and collects the constant arrays that they turn out to need."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.starts = _lay_out_scratch(loops)
        self.work_size = max((start + array.size for array, start in self.starts.items()), default=0)
        sizes = [array.size for loop in loops for array, _ in loop.value.reads]
        self.counter_type = "int" if max([self.work_size, *sizes]) <= SHORT_MAX else "long"
        self.definitions: list[str] = []
        self.constant_bytes = 0
        self._names: dict[tuple[str, bytes], str] = {}

    def _constant(self, values: np.ndarray) -> str:
        if values.dtype.kind == "f":
            kind, stem, width = "float", "numbers", 4
        else:
            kind, width = ("short", 2) if np.abs(values).max() <= SHORT_MAX else ("long", 4)
            stem = "places"
        if (key := (kind, values.tobytes())) not in self._names:
            name = self._names[key] = f"{stem}{len(self._names)}"
            texts = _literals(values) if kind == "float" else list(map(str, values.tolist()))
            lines = [INDENT + ", ".join(texts[first : first + 8]) for first in range(0, len(texts), 8)]
            body = ",\n".join(lines)
            self.definitions.append(f"static const {kind} {name}[{len(texts)}] = {{\n{body}\n}};")
            self.constant_bytes += width * len(texts)
        return self._names[key]

    def _index(self, places: np.ndarray, start: int = 0) -> str:
        """In the counters i0, i1, ... A table stands in where the places do not go by even steps."""
        first = int(places.flat[0])
        lines = [
            np.moveaxis(places, axis, -1)[(0,) * (places.ndim - 1)] - first for axis in range(places.ndim)
        ]
        if not np.array_equal(places, first + sum(np.ix_(*lines))):
            flat = self._index(np.arange(places.size).reshape(places.shape))
            return f"{self._constant(start + places.ravel())}[{flat}]"
        terms = [str(start + first)] if start + first else []
        for axis, line in enumerate(lines):
            if not np.array_equal(line, line[1] * np.arange(len(line))):
                terms.append(f"{self._constant(line)}[i{axis}]")
            elif line[1]:
                terms.append(f"i{axis}" if line[1] == 1 else f"{line[1]} * i{axis}")
        return " + ".join(terms) or "0"

    def _element(self, elements: Elements) -> str:
        array, places = elements.array, elements.places.squeeze()
        if array.values is None:
            return f"{array.name or 'work'}[{self._index(places, self.starts.get(array, 0))}]"
        if ((values := array.values[places.ravel()]) == values[0]).all():
            (literal,) = _literals(values[:1])
            return f"({literal})" if literal.startswith("-") else literal
        return f"{self._constant(array.values)}[{self._index(places)}]"

    def loop(self, loop: Loop) -> list[str]:
        shape, target = loop.target.places.squeeze().shape, self._element(loop.target)
        steady: dict[str, str] = {}  # read before the innermost loop: the compiler cannot tell that they stay
        reads = []
        for elements in loop.value.reads:
            text, places = self._element(elements), elements.places.squeeze()
            is_variable = elements.array.values is None and elements.array is not loop.target.array
            if shape and is_variable and (places == places[..., :1]).all():
                text = steady.setdefault(text, f"x{len(steady)}")
            reads.append(text)
        statement = f"{target} = {loop.value.formula.format(*reads)};"
        lines = textwrap.wrap(
            statement, 100, subsequent_indent=INDENT, break_long_words=False, break_on_hyphens=False
        )
        for axis, size in reversed(list(enumerate(shape))):
            head = f"for ({self.counter_type} i{axis} = 0; i{axis} < {size}; i{axis}++)"
            lines = [f"{head} {{", *lines[1:]] if lines[0] == "{" else [head, *_indented(lines)]
            if steady and axis == len(shape) - 1:
                declarations = [f"const float {name} = {text};" for text, name in steady.items()]
                lines = ["{", *_indented([*declarations, *lines]), "}"]
        return lines


def _indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line for line in lines]


def _comment(paragraphs: Iterable[str]) -> str:
    """A class's name can hold anything, so only characters that cannot end a comment or a line get in."""
    safe = [re.sub(r"[^\w .,:;()\[\]=+-]", "_", text, flags=re.ASCII) for text in paragraphs]
    lines = "\n\n".join(textwrap.fill(text, 100) for text in safe).splitlines()
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in lines), " */"])


def _described(space: spaces.Space) -> str:
    if isinstance(space, spaces.Discrete):
        return f"the index of one of {space.n} choices"
    order = ", with the last index running fastest" if len(space.shape or ()) > 1 else ""
    return " ".join(str(space).split()) + order


def write(program: Program, controller: Controller) -> str:
    writer = _Writer(program.loops)
    body = [line for loop in program.loops for line in writer.loop(loop)]
    if not any("observation[" in line for line in body):
        body.insert(0, "(void)observation;")
    if writer.work_size:
        body.insert(0, f"float work[{writer.work_size}];")
    code = "\n".join(_indented(body))
    functions = [
        f"static inline float {name}(float {arguments.replace(', ', ', float ')}) {{ return {result}; }}"
        for name, (arguments, result) in FUNCTIONS.items()
        if re.search(rf"\b{name}\(", code)
    ]
    summary = [
        f"The deterministic policy of a trained {controller.name}, exported by pendulum-rl.",
        f"observation: {_described(controller.input_space)}",
        f"action: {_described(controller.action_space)}",
        "It is C99, needs only libm and keeps no state.",
        f"Constants: {writer.constant_bytes:,} bytes. Arrays on the stack: {4 * writer.work_size:,} bytes.",
    ]
    signature = "void policy(const float *observation, float *action)"
    parts = [
        _comment(summary),
        "#include <math.h>",
        f"#define POLICY_OBSERVATION_SIZE {math.prod(controller.input_space.shape)}\n"
        f"#define POLICY_ACTION_SIZE {math.prod(controller.action_space.shape)}",
        f"{signature};",
        *writer.definitions,
        "\n".join(functions),
        f"{signature}\n{{\n{code}\n}}",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
