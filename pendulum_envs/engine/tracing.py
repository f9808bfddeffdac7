"""Compiles plain Python arithmetic into vector instructions.

A function is run once on `Lanes`, which write each operation on a tape instead of doing it. Loops over
links unroll by themselves. Python floats go into a table of constants, so envs that differ only in their
masses share one piece of machine code. Every lane gets the same instructions, and so the same bits.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pendulum_envs.engine.jit import llvm_function

Operation = tuple[Any, ...]  # a name, then the places of its operands on the tape


class Tape:
    """A record of arithmetic on the rows of a block."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.constants: dict[float, int] = {}

    def __getitem__(self, row: int) -> "Lanes":
        return self._write("load", row)

    def __setitem__(self, row: int, value: Any) -> None:
        self._write("store", row, self._place(value))

    def apply(self, name: str, *operands: Any) -> "Lanes":
        return self._write(name, *map(self._place, operands))

    def _place(self, value: Any) -> int:
        if isinstance(value, Lanes):
            return value.place
        return self._write("constant", self.constants.setdefault(float(value), len(self.constants))).place

    def _write(self, *operation: Any) -> "Lanes":
        self.operations.append(operation)
        return Lanes(self, len(self.operations) - 1)


class Lanes:
    """One number for each env of a block. Comparisons give 1 or 0."""

    __array_ufunc__ = None  # a NumPy scalar on the left must defer to us

    def __init__(self, tape: Tape, place: int, factors: tuple[Any, Any] | None = None) -> None:
        self.tape, self.place, self.factors = tape, place, factors

    def __add__(self, other: Any) -> "Lanes":
        if isinstance(other, int) and other == 0:  # the start of a sum()
            return self
        for product, rest in ((self, other), (other, self)):
            if factors := getattr(product, "factors", None):
                return self.tape.apply("fmuladd", *factors, rest)
        return self.tape.apply("fadd", self, other)

    def __mul__(self, other: Any) -> "Lanes":
        return Lanes(self.tape, self.tape.apply("fmul", self, other).place, (self, other))

    def __neg__(self) -> "Lanes":
        return -self.factors[0] * self.factors[1] if self.factors else self.tape.apply("fneg", self)

    def __sub__(self, other: Any) -> "Lanes":
        return self + -other

    def __rsub__(self, other: Any) -> "Lanes":
        return -self + other

    def __truediv__(self, other: Any) -> "Lanes":
        return self.tape.apply("fdiv", self, other) if isinstance(other, Lanes) else self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Lanes":
        return self.tape.apply("fdiv", other, self)

    def __abs__(self) -> "Lanes":
        return self.tape.apply("fabs", self)

    def __gt__(self, other: Any) -> "Lanes":
        return self.tape.apply("greater", self, other)

    def __lt__(self, other: Any) -> "Lanes":
        return self.tape.apply("greater", other, self)

    def __or__(self, other: Any) -> "Lanes":
        return self.tape.apply("select", self, self, other)

    def __bool__(self) -> bool:
        raise TypeError("a task cannot branch on its state: use physics.arithmetic.where")

    __radd__ = __add__
    __rmul__ = __mul__


def _emit(builder: ir.IRBuilder, operations: tuple[Operation, ...], width: int, *pointers: Any) -> None:
    constants, block = pointers
    vector, index = ir.VectorType(ir.DoubleType(), width), ir.IntType(32)
    zero = ir.Constant(vector, None)

    def row(number: int) -> Any:
        return builder.bitcast(builder.gep(block, [index(number * width)]), vector.as_pointer())

    def broadcast(slot: int) -> Any:
        first = builder.insert_element(zero, builder.load(builder.gep(constants, [index(slot)])), index(0))
        return builder.shuffle_vector(first, zero, ir.Constant(ir.VectorType(index, width), None))

    values: list[Any] = []
    for name, *places in operations:
        if name == "load":
            value = builder.load(row(places[0]), align=8)
        elif name == "store":
            value = builder.store(values[places[1]], row(places[0]), align=8)
        elif name == "constant":
            value = broadcast(places[0])
        else:
            operands = [values[place] for place in places]
            if name == "greater":
                value = builder.uitofp(builder.fcmp_ordered(">", *operands), vector)
            elif name == "select":
                value = builder.select(builder.fcmp_ordered("!=", operands[0], zero), *operands[1:])
            elif name in ("fmuladd", "fabs", "rint"):
                signature = ir.FunctionType(vector, [vector] * len(operands))
                function = cgutils.get_or_insert_function(
                    builder.module, signature, f"llvm.{name}.v{width}f64"
                )
                value = builder.call(function, operands)
            else:
                value = getattr(builder, name)(*operands)
        values.append(value)


@functools.cache  # never evicted: running envs hold the code's address
def _compile(operations: tuple[Operation, ...], width: int) -> Any:
    signature = types.void(types.CPointer(types.float64), types.CPointer(types.float64))

    @llvm_function
    def body(_typing: Any, constants: Any, block: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _signature: Any, pointers: Any) -> Any:
            _emit(builder, operations, width, *pointers)
            return context.get_dummy_value()

        return signature, generate

    return numba.cfunc(signature)(lambda constants, block: body(constants, block))


class Program:
    """Machine code for `function(block)`, where a block has `width` columns. It may read and write rows."""

    def __init__(self, function: Callable[[Tape], None], width: int) -> None:
        tape = Tape()
        function(tape)
        self._constants = np.array(list(tape.constants))
        self.addresses = (_compile(tuple(tape.operations), width).address, self._constants.ctypes.data)
