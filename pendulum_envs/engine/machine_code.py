"""A `Program` as vector instructions, through LLVM. Every lane gets the same ones, and so the same bits."""

import functools
import math
import operator
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from pendulum_envs.engine.layout import LANES
from pendulum_envs.engine.tracing import WITH_CONSTANTS, Program
from pendulum_envs.physics.arithmetic import PI_HIGH, PI_LOW

_VECTOR = f"<{LANES} x double>"
_MASK = f"<{LANES} x i1>"
_INSTRUCTIONS = {
    "absolute": "fabs",
    "sqrt": "sqrt",
    "rint": "rint",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq"}
_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
}
_C_NAMES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "power": "pow"}
# Taylor's series, highest power first; on +-pi/2 the next terms are below 3e-16.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(10))]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in reversed(range(11))]


class _Register:
    """A value in every lane. A product remembers its factors, so that a sum can take it unrounded."""

    def __init__(self, code: "_Code", name: str, factors: Any = None, mask: str | None = None) -> None:
        self.code = code
        self.name = name
        self.factors = factors
        self.mask = mask  # of a comparison: the same value as bits

    def __add__(self, other: "_Register | float") -> "_Register":
        other = self.code.register(other)
        for product, rest in ((self, other), (other, self)):
            if product.factors:
                return self.code.intrinsic("fmuladd", *product.factors, rest)
        return self.code.vector(f"fadd {_VECTOR} {self.name}, {other.name}")

    def __mul__(self, other: "_Register | float") -> "_Register":
        other = self.code.register(other)
        product = self.code.vector(f"fmul {_VECTOR} {self.name}, {other.name}")
        product.factors = (self, other) if self.code.fuses else None
        return product

    def __neg__(self) -> "_Register":
        if self.factors:
            return -self.factors[0] * self.factors[1]
        return self.code.vector(f"fneg {_VECTOR} {self.name}")

    def __sub__(self, other: "_Register") -> "_Register":
        return self + -other

    def truth(self) -> str:
        """The name of a mask that is set where this value is not 0."""
        return self.mask or self.code.write(f"fcmp une {_VECTOR} {self.name}, zeroinitializer")


class _Code:
    """The text of one LLVM function, `(block, constants, extra, count)`."""

    def __init__(self, fuses: bool) -> None:
        self.fuses = fuses
        self.names: dict[str, str] = {}  # of each distinct instruction
        self.declarations: set[str] = set()

    def write(self, instruction: str) -> str:
        """Add an instruction, unless it is there already. Returns the name of its result."""
        return self.names.setdefault(instruction, f"%v{len(self.names)}")

    def vector(self, instruction: str) -> _Register:
        return _Register(self, self.write(instruction))

    def register(self, value: "_Register | float") -> _Register:
        if isinstance(value, _Register):
            return value
        return self.broadcast(f"0x{np.float64(value).view(np.uint64):016X}")

    def broadcast(self, number: str) -> _Register:
        first = self.write(f"insertelement {_VECTOR} poison, double {number}, i32 0")
        return self.vector(
            f"shufflevector {_VECTOR} {first}, {_VECTOR} poison, <{LANES} x i32> zeroinitializer"
        )

    def address(self, table: int, row: int) -> str:
        return self.write(f"getelementptr double, ptr %table{table}, i64 {row * LANES}")

    def call(self, kind: str, function: str, names: list[str]) -> str:
        self.declarations.add(f"declare {kind} @{function}({', '.join([kind] * len(names))})")
        return self.write(f"call {kind} @{function}({', '.join(f'{kind} {name}' for name in names)})")

    def intrinsic(self, name: str, *values: _Register) -> _Register:
        return _Register(
            self, self.call(_VECTOR, f"llvm.{name}.v{LANES}f64", [value.name for value in values])
        )

    def condition(self, instruction: str) -> _Register:
        mask = self.write(instruction)
        number = self.write(
            f"select {_MASK} {mask}, {_VECTOR} {self.register(1.0).name}, {_VECTOR} zeroinitializer"
        )
        return _Register(self, number, mask=mask)

    def from_library(self, function: str, values: list[_Register]) -> _Register:
        """C's own function, a lane at a time."""
        result = "poison"
        for lane in range(LANES):
            numbers = [self.write(f"extractelement {_VECTOR} {value.name}, i32 {lane}") for value in values]
            number = self.call("double", function, numbers)
            result = self.write(f"insertelement {_VECTOR} {result}, double {number}, i32 {lane}")
        return _Register(self, result)

    def sine_or_cosine(self, name: str, angle: _Register) -> _Register:
        """As a polynomial, which vectorises where the library's functions do not."""
        half_turns = self.intrinsic("rint", angle * (1 / math.pi))
        rest = angle - half_turns * PI_HIGH - half_turns * PI_LOW
        odd = self.intrinsic("fabs", half_turns - self.intrinsic("rint", half_turns * 0.5) * 2.0)
        sign = -(odd * 2.0) + 1.0
        square = rest * rest
        total, *coefficients = map(self.register, _SINE if name == "sin" else _COSINE)
        for coefficient in coefficients:
            total = total * square + coefficient
        return total * (sign * rest if name == "sin" else sign)

    def apply(self, name: str, values: list[_Register]) -> _Register:
        if name in _OPERATORS:
            return _OPERATORS[name](*values)  # type: ignore[operator]
        if name in _INSTRUCTIONS:
            return self.intrinsic(_INSTRUCTIONS[name], *values)
        if name in ("sin", "cos"):
            return self.sine_or_cosine(name, *values)
        if name == "divide":
            return self.vector(f"fdiv {_VECTOR} {values[0].name}, {values[1].name}")
        if name in _COMPARISONS:
            return self.condition(f"fcmp {_COMPARISONS[name]} {_VECTOR} {values[0].name}, {values[1].name}")
        if name in ("logical_and", "logical_or"):
            return self.condition(
                f"{name.removeprefix('logical_')} {_MASK} {values[0].truth()}, {values[1].truth()}"
            )
        if name == "logical_not":
            return self.condition(f"icmp eq {_MASK} {values[0].truth()}, zeroinitializer")
        if name == "where":
            choices = f"{_VECTOR} {values[1].name}, {_VECTOR} {values[2].name}"
            return self.vector(f"select {_MASK} {values[0].truth()}, {choices}")
        return self.from_library(_C_NAMES.get(name, name), values)


def _assembly(program: Program) -> str:
    # Constants are rounded after every operation, as Python rounds them.
    code = _Code(fuses=program.level > WITH_CONSTANTS)
    values: list[_Register] = []
    for name, *rest in program.operations:
        if name == "input":
            values.append(code.vector(f"load {_VECTOR}, ptr {code.address(*rest)}, align 8"))
        elif name == "literal":
            values.append(code.register(float.fromhex(rest[0])))
        elif name == "count":
            values.append(code.broadcast("%count"))
        else:
            values.append(code.apply(name, [values[place] for place in rest]))
    stores = [
        f"store {_VECTOR} {values[place].name}, ptr {code.address(*cell)}, align 8"
        for cell, place in program.stores
    ]
    return "\n".join(
        [
            *sorted(code.declarations),
            "define void @run(ptr %table0, ptr %table1, ptr %table2, double %count) nounwind {",
            *(f"{name} = {instruction}" for instruction, name in code.names.items()),
            *stores,
            "ret void }",
        ]
    )


@functools.cache  # never evicted: running envs hold the code's address
def _compiled(program: Program) -> tuple[int, Any]:
    with global_compiler_lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        # As numba has them. The code and its literals may be placed more than 2 GB apart, which the
        # 32-bit offsets of the "small" code model cannot span: LLVM would abort the process.
        machine = target.create_target_machine(
            llvm.get_host_cpu_name(),
            llvm.get_host_cpu_features().flatten(),
            opt=3,
            reloc="static" if target.name.startswith("x86") else "default",
            codemodel="jitdefault",
            jit=True,
        )
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_assembly(program)), machine)
        engine.finalize_object()
        return engine.get_function_address("run"), engine


def address_of(program: Program) -> int:
    """Where its machine code is, for `layout.run`."""
    return _compiled(program)[0]
