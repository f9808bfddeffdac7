"""Runs plain Python arithmetic on `Symbol`s, which record each operation in a `Graph` instead of doing it.

Loops over links unroll by themselves. A graph knows nothing of where it will run: it becomes machine code
(`machine_code.py`), torch or JAX (`arrays.py`), or the graph of its own derivative (`derivatives.py`).
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

# A program reads and writes the rows of three tables.
BLOCK, CONSTANTS, EXTRA = range(3)
# How often a value changes. What changes less often than its program runs is computed elsewhere, once.
WITH_CONSTANTS, WITH_STATE, WITH_DIRECTION = range(3)

Cell = tuple[int, int]  # a table and a row
Operation = tuple[Any, ...]  # NumPy's name for it, then the places of its operands; or an input or a literal


class Program(NamedTuple):
    """Straight-line code. All is read before anything is written. Equal programs share machine code."""

    operations: tuple[Operation, ...]
    stores: tuple[tuple[Cell, int], ...]
    level: int


def operands(operation: Operation) -> tuple[int, ...]:
    return () if operation[0] in ("input", "literal", "count") else operation[1:]


class Graph:
    """Each distinct operation once, after its operands."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.levels: list[int] = []
        self._places: dict[Operation, int] = {}

    def read(self, table: int, row: int, level: int | None = None) -> "Symbol":
        if level is None:
            level = WITH_CONSTANTS if table == CONSTANTS else WITH_STATE
        return self._add(("input", table, row), level)

    def read_all(self, table: int, rows: Iterable[int], level: int | None = None) -> list["Symbol"]:
        return [self.read(table, row, level) for row in rows]

    def count(self) -> "Symbol":
        """The number that a program is called with."""
        return self._add(("count",), WITH_STATE)

    def symbol(self, value: Any) -> "Symbol":
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, Symbol):
            if value.graph is not self:
                raise TypeError("a task cannot keep a value from one call for the next: put it in the state")
            return value
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"a task's arithmetic needs a number here, got {value!r}")
        return self._add(("literal", float(value).hex()), WITH_CONSTANTS)

    def apply(self, name: str, *values: Any) -> "Symbol":
        places = [self.symbol(value).place for value in values]
        return self._add((name, *places), max(self.levels[place] for place in places))

    def _add(self, operation: Operation, level: int) -> "Symbol":
        place = self._places.setdefault(operation, len(self.operations))
        if place == len(self.operations):
            self.operations.append(operation)
            self.levels.append(level)
        return Symbol(self, place)

    def program(
        self, stores: dict[Cell, Any], level: int, kept_in: Callable[["Symbol"], Cell] | None = None
    ) -> Program:
        """What `stores` needs. A value of a lower level is read from the cell that `kept_in` gives it."""
        results = {cell: self.symbol(value).place for cell, value in stores.items()}
        needed = set(results.values())
        chosen = {}
        for place in range(max(needed, default=-1), -1, -1):
            if place in needed:
                operation = self.operations[place]
                if kept_in and self.levels[place] < level and operands(operation):
                    operation = ("input", *kept_in(Symbol(self, place)))
                chosen[place] = operation
                needed.update(operands(operation))
        renumbered = {place: number for number, place in enumerate(sorted(chosen))}
        code = []
        for place in renumbered:
            operation = chosen[place]
            if operands(operation):
                operation = (operation[0], *(renumbered[operand] for operand in operands(operation)))
            code.append(operation)
        renumbered_stores = tuple((cell, renumbered[place]) for cell, place in results.items())
        return Program(tuple(code), renumbered_stores, level)


def _primitive(name: str) -> Callable[..., Any]:
    def record(*values: Any) -> "Symbol":
        return next(value for value in values if isinstance(value, Symbol)).graph.apply(name, *values)

    return record


_LIBRARY = "tan exp expm1 log log1p log2 log10 tanh sinh cosh arcsin arccos arctan arctan2 erf fmod"
_BUILT_IN = "multiply negative absolute sqrt rint floor ceil trunc sin cos less less_equal equal"
_LOGIC = "logical_and logical_or logical_not"
_choose = _primitive("where")


def _is_nothing(value: Any) -> bool:
    """The integer 0, as at the start of a `sum`."""
    return isinstance(value, int) and value == 0


def _add(left: Any, right: Any) -> Any:
    if _is_nothing(right):
        return left
    if _is_nothing(left):
        return right
    return _primitive("add")(left, right)


def _subtract(left: Any, right: Any) -> Any:
    if _is_nothing(right):
        return left
    if _is_nothing(left):
        return -right
    return _primitive("subtract")(left, right)


def _divide(left: Any, right: Any) -> Any:
    """A multiplication is much the faster, and a constant's reciprocal is worked out once."""
    if _level(left) > _level(right):
        return left * (1 / right)
    return _primitive("divide")(left, right)


def _level(value: Any) -> int:
    return value.graph.levels[value.place] if isinstance(value, Symbol) else WITH_CONSTANTS


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Real) and exponent in (1, 2, 3, 4):
        return functools.reduce(operator.mul, [base] * int(exponent))  # type: ignore[call-overload]
    return _primitive("power")(base, exponent)


def _remainder(left: Any, right: Any) -> Any:
    """With the divisor's sign, as in Python."""
    rest = _primitive("fmod")(left, right)
    return _choose((rest != 0) & ((rest < 0) != (right < 0)), rest + right, rest)


def _between(value: Any, a_min: Any = None, a_max: Any = None, **ends: Any) -> Any:
    """`np.clip`, whose ends have two names each."""
    low = ends.get("min", a_min)
    high = ends.get("max", a_max)
    value = value if low is None else np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


def _round(value: Any, decimals: int | None = None) -> Any:
    return np.rint(value * 10.0**decimals) / 10.0**decimals if decimals else np.rint(value)


# By NumPy's names.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: _primitive(name) for name in f"{_LIBRARY} {_BUILT_IN} {_LOGIC} where".split()
} | {
    "add": _add,
    "subtract": _subtract,
    "divide": _divide,
    "power": _power,
    "remainder": _remainder,
    "floor_divide": lambda left, right: np.rint((left - left % right) / right),
    "divmod": lambda left, right: (left // right, left % right),
    "positive": lambda value: value,
    "conjugate": lambda value: value,
    "fabs": abs,
    "square": lambda value: value * value,
    "reciprocal": lambda value: 1 / value,
    "hypot": lambda left, right: np.sqrt(left * left + right * right),
    "sign": lambda value: _choose(value > 0, 1.0, _choose(value < 0, -1.0, value * 0.0)),
    "greater": lambda left, right: _primitive("less")(right, left),
    "greater_equal": lambda left, right: _primitive("less_equal")(right, left),
    "not_equal": lambda left, right: ~_primitive("equal")(left, right),
    "logical_xor": lambda left, right: (left != 0) != (right != 0),
    "maximum": lambda left, right: _choose((left < right) | (right != right), right, left),
    "minimum": lambda left, right: _choose((left > right) | (right != right), right, left),
    "isnan": lambda value: value != value,
    "isfinite": lambda value: abs(value) < math.inf,
    "radians": lambda value: value * (math.pi / 180),
    "degrees": lambda value: value * (180 / math.pi),
    "clip": _between,
    "round": _round,
}
FUNCTIONS |= {f"bitwise_{name}": FUNCTIONS[f"logical_{name}"] for name in ("and", "or", "xor")}
_ALIASES = {"invert": "logical_not", "around": "round", "deg2rad": "radians", "rad2deg": "degrees"}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in _ALIASES.items()}


def _refuse(what: str, instead: str) -> NoReturn:
    raise TypeError(f"a task cannot {what}, since it is compiled for many envs at once: {instead}")


def _function(name: str, options: dict[str, Any]) -> Callable[..., Any]:
    if name not in FUNCTIONS or options:
        used = f"np.{name}" + (f" with {', '.join(options)}=" if name in FUNCTIONS else "")
        _refuse(f"use {used} on its state", "use operators and the functions of physics.arithmetic")
    return FUNCTIONS[name]


def _method(name: str, reflected: bool = False) -> Callable[..., Any]:
    def call(self: "Symbol", *others: Any) -> Any:
        values = (*others, self) if reflected else (self, *others)
        on_array = others and isinstance(others[0], np.ndarray)
        return _on_each(FUNCTIONS[name], values) if on_array else FUNCTIONS[name](*values)

    return call


def _methods(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """An operator's method, and its reflected one."""
    return _method(name), _method(name, reflected=True)


class Symbol:
    """One number for each env, not known yet. Comparisons give 1 or 0."""

    __slots__ = ("graph", "place")

    def __init__(self, graph: Graph, place: int) -> None:
        self.graph = graph
        self.place = place

    __add__, __radd__ = _methods("add")
    __sub__, __rsub__ = _methods("subtract")
    __mul__, __rmul__ = _methods("multiply")
    __truediv__, __rtruediv__ = _methods("divide")
    __floordiv__, __rfloordiv__ = _methods("floor_divide")
    __mod__, __rmod__ = _methods("remainder")
    __divmod__, __rdivmod__ = _methods("divmod")
    __pow__, __rpow__ = _methods("power")
    __and__, __rand__ = _methods("logical_and")
    __or__, __ror__ = _methods("logical_or")
    __xor__, __rxor__ = _methods("logical_xor")
    __lt__, __gt__ = _methods("less")
    __le__, __ge__ = _methods("less_equal")
    __eq__ = _method("equal")
    __ne__ = _method("not_equal")
    __neg__ = _method("negative")
    __pos__ = _method("positive")
    __abs__ = _method("absolute")
    __invert__ = _method("logical_not")
    __round__ = _method("round")
    __floor__ = _method("floor")
    __ceil__ = _method("ceil")
    __trunc__ = _method("trunc")

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *values: Any, **options: Any) -> Any:
        function = _function(ufunc.__name__ if how == "__call__" else f"{ufunc.__name__}.{how}", options)
        return _on_each(function, values)

    def __array_function__(self, function: Any, _types: Any, values: Any, options: dict[str, Any]) -> Any:
        plain = {
            name: options.pop(name) for name in options.keys() & {"a_min", "a_max", "min", "max", "decimals"}
        }
        return _on_each(functools.partial(_function(function.__name__, options), **plain), values)

    def __getattr__(self, name: str) -> Any:
        """NumPy calls `.sin()` and the like on the entries of an array of objects."""
        if name not in FUNCTIONS:
            raise AttributeError(f"a value of a task's state has no `{name}`; it is a single number")
        return functools.partial(FUNCTIONS[name], self)

    def __bool__(self) -> NoReturn:
        _refuse(
            "branch on its state (if, and, or, not, min, max, a < b < c)",
            "use &, | and ~, and where, minimum and maximum from physics.arithmetic, "
            "on one value at a time: NumPy branches when it compares a whole array of them",
        )

    def __float__(self) -> NoReturn:
        _refuse(
            "turn its state into a plain number (math.sin, float, int, an index)",
            "use the functions of physics.arithmetic, or NumPy's",
        )

    __int__ = __index__ = __float__

    def __lshift__(self, _other: Any) -> NoReturn:
        _refuse("shift bits", "multiply or divide")

    __rshift__ = __rlshift__ = __rrshift__ = __lshift__

    def __hash__(self) -> NoReturn:
        _refuse("look its state up in a dict or a set", "use where from physics.arithmetic")

    def __repr__(self) -> str:
        return "<a number for each env>"


def _on_each(function: Callable[..., Any], values: tuple[Any, ...]) -> Any:
    """Broadcast over any arrays or lists among `values`."""
    if not any(isinstance(value, np.ndarray | list | tuple) for value in values):
        return function(*values)
    return np.frompyfunc(function, len(values), 1)(*(np.array(value, object) for value in values))
