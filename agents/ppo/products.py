"""Matrix products for kernels, with the bias, the ReLU and the rounding done while the sums are in registers.

The CPU multiplies 32-bit *words*. A word is one float32, or two bfloat16 that are neighbours along the sum.
NumPy has no bfloat16, so a uint16 holds the bits of one and a uint32 those of a pair. In `left @ right` the
sum runs along the rows of `left`, whose pairs are therefore neighbours in memory already; `right` has to
go through `pair_rows`. Every side of every matrix is a multiple of `LANES`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from pendulum_envs.compiled import kernel, llvm_function

LANES = 16
WORD_BYTES = 4
WORDS: dict[type, type] = {np.float32: np.float32, np.uint16: np.uint32}  # by the type of the numbers

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_BFLOAT16 = "+avx512bf16" in _CPU_FEATURES
# Rows and vectors of the sums that stay in registers: for most columns, and for those left over.
_BLOCKS = ((4, 4), (16, 1)) if "+avx512f" in _CPU_FEATURES else ((4, 1),)

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_PAIRS = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_ZEROS = ir.Constant(_FLOATS, None)
_INDEX = ir.IntType(64)


@kernel
def padded(size: int) -> int:
    """Rounded up to a multiple of `LANES`."""
    return (size + LANES - 1) // LANES * LANES


view = functools.partial(kernel, inline="always")  # only an inlined kernel may return an array


@view
def matrix(memory: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return memory[start : start + rows * columns].reshape(rows, columns)


@kernel
def round_into(numbers: np.ndarray, scale: float, out: np.ndarray) -> None:
    """`out = scale * numbers`, from float32 to either type. A bfloat16 is the upper half of a float32."""
    source = numbers.reshape(-1)
    target = out.reshape(-1)
    factor = np.float32(scale)
    if out.itemsize == 2:
        for i in range(len(source)):
            bits = np.float32(factor * source[i]).view(np.uint32)
            target[i] = np.uint32(bits + 0x8000) >> 16  # rounded to the nearest
    else:
        for i in range(len(source)):
            target[i] = factor * source[i]


@kernel
def add_rows(numbers: np.ndarray, total: np.ndarray) -> None:
    """`total += numbers.sum(axis=0)`, from either type to float32."""
    for row in range(len(numbers)):
        if numbers.itemsize == 2:
            for i in range(len(total)):
                total[i] += np.uint32(np.uint32(numbers[row, i]) << 16).view(np.float32)
        else:
            for i in range(len(total)):
                total[i] += numbers[row, i]


@kernel
def _pair_rows(numbers: np.ndarray, words: np.ndarray) -> None:
    columns = numbers.shape[1]
    for row in range(len(words)):
        if numbers.itemsize == 2:
            for i in range(columns):
                words[row, i] = np.uint32(numbers[2 * row, i]) | np.uint32(numbers[2 * row + 1, i]) << 16
        else:
            for i in range(columns):
                words[row, i] = numbers[row, i]


@view
def pair_rows(numbers: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """The matrix as words, written to `memory`: in bfloat16, each even row is joined to the next."""
    words = matrix(memory, 0, len(numbers) * numbers.itemsize // WORD_BYTES, numbers.shape[1])
    _pair_rows(numbers, words)
    return words


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


class _Matrix:
    """Emits the loads and stores of one array. An array with one axis stands for every row."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.dtype = kind.dtype
        self.start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)
        if kind.ndim == 1:
            self.strides.insert(0, _INDEX(0))
        if kind.layout == "C":  # a constant makes for simpler addresses
            self.strides[1] = _INDEX(kind.dtype.bitwidth // 8)

    def _at(self, row: Any, column: Any, kind: ir.Type) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(row, self.strides[0]), builder.mul(column, self.strides[1]))
        return builder.bitcast(builder.gep(self.start, [offset]), kind.as_pointer())

    def word_in_every_lane(self, row: Any, word: Any) -> Any:
        builder = self.builder
        column = builder.mul(word, _INDEX(32 // self.dtype.bitwidth))
        value = builder.load(self._at(row, column, ir.FloatType()))
        in_first_lane = builder.insert_element(_ZEROS, value, _INDEX(0))
        return builder.shuffle_vector(in_first_lane, _ZEROS, ir.Constant(_PAIRS, None))

    def load(self, row: Any, column: Any) -> Any:
        builder = self.builder
        if self.dtype != types.uint16:
            return builder.load(self._at(row, column, _FLOATS), align=4)
        halves = builder.zext(builder.load(self._at(row, column, _HALVES), align=2), _PAIRS)
        return builder.bitcast(builder.shl(halves, ir.Constant(_PAIRS, [16] * LANES)), _FLOATS)

    def store(self, row: Any, column: Any, vector: Any) -> None:
        if self.dtype == types.uint16:
            vector = _call(self.builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", _HALVES, vector)
        self.builder.store(vector, self._at(row, column, vector.type), align=2)


def _emit_multiply_add(builder: ir.IRBuilder, total: Any, vector: Any, factor: Any, in_pairs: bool) -> Any:
    """`total + vector * factor`. With `in_pairs` each word holds two bfloat16, and both products count."""
    if not in_pairs:
        return _call(builder, "llvm.fmuladd.v16f32", _FLOATS, vector, factor, total)
    vector = builder.bitcast(vector, _PAIRS)
    factor = builder.bitcast(factor, _PAIRS)
    return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, vector, factor)


def _emit_sums(builder: ir.IRBuilder, left: _Matrix, right: _Matrix, rows: list, columns: list) -> list[list]:
    """One block of `left @ right`: a vector for each of `rows` and `columns`."""
    in_pairs = right.dtype == types.uint32
    sums = [[cgutils.alloca_once(builder, _FLOATS) for _ in columns] for _ in rows]
    for totals in sums:
        for total in totals:
            builder.store(_ZEROS, total)
    with cgutils.for_range(builder, right.shape[0]) as word:
        vectors = [right.load(word.index, column) for column in columns]
        for row, totals in zip(rows, sums, strict=True):
            factor = left.word_in_every_lane(row, word.index)
            for vector, total in zip(vectors, totals, strict=True):
                updated = _emit_multiply_add(builder, builder.load(total), vector, factor, in_pairs)
                builder.store(updated, total)
    return [[builder.load(total) for total in totals] for totals in sums]


def _product(finish: Callable[[ir.IRBuilder, Any, Any], Any]) -> Any:
    """A function for kernels, `(left, right, other, out)`, that sets `out = finish(left @ right, other)`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arrays: Any) -> Any:
        left, right, other, out = (
            _Matrix(context, builder, *array) for array in zip(signature.args, arrays, strict=True)
        )
        height, width = out.shape
        first = _INDEX(0)
        for block_rows, block_vectors in _BLOCKS:
            step = _INDEX(block_vectors * LANES)
            last = builder.sub(width, builder.urem(width, step))
            with (
                cgutils.for_range_slice(builder, first, last, step) as (column, _),
                cgutils.for_range_slice(builder, _INDEX(0), height, _INDEX(block_rows)) as (row, _),
            ):
                rows = [builder.add(row, _INDEX(i)) for i in range(block_rows)]
                columns = [builder.add(column, _INDEX(i * LANES)) for i in range(block_vectors)]
                sums = _emit_sums(builder, left, right, rows, columns)
                for i, totals in zip(rows, sums, strict=True):
                    for j, total in zip(columns, totals, strict=True):
                        out.store(i, j, finish(builder, total, other.load(i, j)))
            first = last
        return context.get_dummy_value()

    def declare(_typing: Any, left: Any, right: Any, other: Any, out: Any) -> Any:
        return types.void(left, right, other, out), generate

    return llvm_function(declare)


@_product
def product_plus(builder: ir.IRBuilder, product: Any, addend: Any) -> Any:
    return builder.fadd(product, addend)


@_product
def relu_of_product_plus(builder: ir.IRBuilder, product: Any, addend: Any) -> Any:
    total = builder.fadd(product, addend)
    return builder.select(builder.fcmp_ordered("<", total, _ZEROS), _ZEROS, total)


@_product
def product_where_positive(builder: ir.IRBuilder, product: Any, gate: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", gate, _ZEROS), product, _ZEROS)
