"""Each ONNX operator as loops. `c_functions.py` defines the functions in the formulas that libm lacks."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from agents.export.loops import Program, Tensor, Value, as_tensor

_IN_LIBM = (
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh"),
    *("Exp", "Log", "Sqrt", "Floor", "Ceil"),
)
# The numbers are the operator's inputs, and after those the attributes that are named beside the formula.
FORMULAS: dict[str, tuple[str, ...]] = {
    **{name: (name.lower() + "f({0})",) for name in _IN_LIBM},
    "Add": ("({0} + {1})",),
    "Sub": ("({0} - {1})",),
    "Mul": ("({0} * {1})",),
    "Div": ("({0} / {1})",),
    "Neg": ("(-{0})",),
    "Reciprocal": ("(1.0f / {0})",),
    "Abs": ("fabsf({0})",),
    "Sign": ("sign({0})",),
    "Round": ("round_to_even({0})",),
    "Asinh": ("arc_sinh({0})",),
    "Erf": ("error_function({0})",),
    "Less": ("(float)({0} < {1})",),
    "LessOrEqual": ("(float)({0} <= {1})",),
    "Greater": ("(float)({0} > {1})",),
    "GreaterOrEqual": ("(float)({0} >= {1})",),
    "Equal": ("(float)({0} == {1})",),
    "IsNaN": ("(float)(isnan({0}) != 0)",),
    "Not": ("(1.0f - {0})",),
    "And": ("({0} * {1})",),
    "Or": ("larger({0}, {1})",),
    "Where": ("({0} != 0.0f ? {1} : {2})",),
    "Relu": ("relu({0})",),
    "PRelu": ("leaky_relu({0}, {1})",),
    "LeakyRelu": ("leaky_relu({0}, {1})", "alpha"),
    "Elu": ("elu({0}, {1})", "alpha"),
    "Selu": ("({2} * elu({0}, {1}))", "alpha", "gamma"),
    "Celu": ("({1} * elu({0} / {1}, 1.0f))", "alpha"),
    "Sigmoid": ("sigmoid({0})",),
    "HardSigmoid": ("smaller(relu({1} * {0} + {2}), 1.0f)", "alpha", "beta"),
    "HardSwish": ("hard_swish({0})",),
    "Softplus": ("softplus({0})",),
    "Softsign": ("softsign({0})",),
    "Mish": ("mish({0})",),
}
# These take the place of the others where the result is an integer.
INTEGER_FORMULAS: dict[str, tuple[str, ...]] = {
    "Div": ("truncf({0} / {1})",),
    "Pow": ("integer_power({0}, {1})",),
    "Cast": ("truncf({0})",),
}
# These only rearrange the elements of their first input.
REARRANGING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Slice", "Split", "Gather", "GatherND", "GatherElements"),
}
# What a reduction does with one more element, and where it starts.
SUM = ("{0} + {1}", 0.0)
PRODUCT = ("{0} * {1}", 1.0)
LARGEST = ("larger({0}, {1})", -math.inf)
SMALLEST = ("smaller({0}, {1})", math.inf)

Reduce = Callable[[Program, Tensor, Sequence[int]], Tensor]  # over some axes, which keep a length of 1


class UnsupportedError(Exception):
    """A variant of an operator that has no loops here."""


# Element by element.


def _shape(program: Program, x: Tensor, *, start: int, end: int | None = None) -> np.ndarray:
    return np.array(x.shape[start:end], np.int64)


def _concatenate(program: Program, *parts: Value, axis: int) -> Tensor:
    return program.concatenate(parts, axis)


def _pairwise(formula: str, program: Program, result: Value, *others: Value) -> Value:
    """For an operator that takes any number of inputs."""
    for other in others:
        result = program.apply(formula, result, other)
    return result


def _clip(program: Program, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if low is not None:
        x = program.apply("larger({0}, {1})", x, low)
    if high is not None:
        x = program.apply("smaller({0}, {1})", x, high)
    return x


def _cast(program: Program, x: Tensor, *, to: int) -> Tensor:
    return program.apply("(float)({0} != 0.0f)", x) if to == onnx.TensorProto.BOOL else x


def _power(program: Program, x: Value, exponent: Value) -> Tensor:
    if not isinstance(exponent, Tensor) and np.ndim(exponent) == 0 and exponent == 2:
        return program.apply("square({0})", x)
    return program.apply("powf({0}, {1})", x, exponent)


def _remainder(program: Program, x: Value, divisor: Value, *, fmod: int) -> Tensor:
    """With the sign of `x` if `fmod`, and otherwise with that of the divisor."""
    return program.apply("fmodf({0}, {1})" if fmod else "({0} - floorf({0} / {1}) * {1})", x, divisor)


# Products of matrices.


def _matmul(program: Program, left: Value, right: Value) -> Tensor:
    if isinstance(left, Tensor) and isinstance(right, np.ndarray) and right.ndim == 2:
        return program.dense(left, right)
    left = as_tensor(left)
    right = as_tensor(right)
    if len(right.shape) == 1:
        products = program.apply("({0} * {1})", left, right)
        return program.reduce(*SUM, products, [-1]).at(..., 0)
    rows = right if len(left.shape) == 1 else right.at(..., None, slice(None), slice(None))
    products = program.apply("({0} * {1})", left.at(..., None), rows)
    return program.reduce(*SUM, products, [-2]).at(..., 0, slice(None))


def _gemm(program: Program, left: Any, right: Any, biases: Any = 0.0, **attributes: Any) -> Tensor:
    if attributes["transA"] or isinstance(right, Tensor) or isinstance(biases, Tensor):
        raise UnsupportedError("with weights that depend on the observation")
    weights = right.T if attributes["transB"] else right
    return program.dense(left, attributes["alpha"] * weights, attributes["beta"] * np.ravel(biases))


# Reductions.


def _folding(formula: str, start: float) -> Reduce:
    return lambda program, x, axes: program.reduce(formula, start, x, axes)


def _truncated(reduce: Reduce) -> Reduce:
    return lambda program, x, axes: program.apply("truncf({0})", reduce(program, x, axes))


def _mean(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    return program.apply("({0} / {1})", program.reduce(*SUM, x, axes), count)


def _log_sum_exp(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
    x = program.reusable(x)
    largest = program.reduce(*LARGEST, x, axes)
    total = program.reduce(*SUM, program.apply("expf({0} - {1})", x, largest), axes)
    return program.apply("({0} + logf({1}))", largest, total)


def _norm(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
    squares = program.apply("square({0})", x)
    return program.apply("sqrtf({0})", program.reduce(*SUM, squares, axes))


def _without_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.rearranged(lambda places: places.squeeze(tuple(axes)))


def _reduction(reduce: Reduce) -> Callable[..., Tensor]:
    """As an ONNX operator."""

    def operator(
        program: Program, x: Tensor, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int
    ) -> Tensor:
        axes = [] if axes is None else np.ravel(axes).tolist()
        if not axes and not noop_with_empty_axes:
            axes = range(len(x.shape))
        result = reduce(program, x, axes)
        return result if keepdims else _without_axes(result, axes)

    return operator


def _index_of(
    extreme: tuple[str, float], program: Program, x: Tensor, *, axis: int, keepdims: int, **attributes: Any
) -> Tensor:
    """Of the first element that is the largest, or the smallest."""
    if attributes["select_last_index"]:
        raise UnsupportedError("with select_last_index")
    x = program.reusable(x)
    indices = np.indices(x.shape)[axis]
    last_index = x.shape[axis] - 1  # what NaN gives, so that the result is always a valid index
    extremes = program.reduce(*extreme, x, [axis])
    candidates = program.apply("({0} == {1} ? {2} : {3})", x, extremes, indices, last_index)
    result = program.reduce(*SMALLEST, candidates, [axis])
    return result if keepdims else _without_axes(result, [axis])


# Normalising layers.


def _softmax(program: Program, x: Tensor, *, axis: int) -> Tensor:
    x = program.reusable(x)
    largest = program.reduce(*LARGEST, x, [axis])
    powers = program.reusable(program.apply("expf({0} - {1})", x, largest))
    return program.apply("({0} / {1})", powers, program.reduce(*SUM, powers, [axis]))


def _log_softmax(program: Program, x: Tensor, *, axis: int) -> Tensor:
    x = program.reusable(x)
    return program.apply("({0} - {1})", x, _log_sum_exp(program, x, [axis]))


def _layer_norm(program: Program, x: Tensor, scale: Value, bias: Value = 0.0, **attributes: Any) -> Tensor:
    x = program.reusable(x)
    axes = range(attributes["axis"] % len(x.shape), len(x.shape))
    centred = program.apply("({0} - {1})", x, _mean(program, x, axes))
    variance = _mean(program, program.apply("square({0})", centred), axes)
    deviation = program.apply("sqrtf({0} + {1})", variance, attributes["epsilon"])
    return program.apply("({0} / {1} * {2} + {3})", centred, deviation, scale, bias)


def _batch_norm(program: Program, x: Tensor, *statistics: np.ndarray, **attributes: Any) -> Tensor:
    one_for_each_channel = (-1, *[1] * (len(x.shape) - 2))
    scale, bias, mean, variance = (each.reshape(one_for_each_channel) for each in statistics)
    gain = scale / np.sqrt(variance + attributes["epsilon"])
    return program.apply("(({0} - {1}) * {2} + {3})", x, mean, gain, bias)


# Sliding windows.


def _padded(program: Program, x: Tensor, pads: Sequence[int], fill: float) -> Tensor:
    """`pads` has the margin before each axis of an image, and then the margin after each."""
    sizes = x.shape[2:]
    before = pads[: len(sizes)]
    after = pads[len(sizes) :]
    padded_sizes = np.sum([before, sizes, after], axis=0).tolist()
    padded = program.new((*x.shape[:2], *padded_sizes), fill)
    inside = [slice(margin, margin + size) for margin, size in zip(before, sizes, strict=True)]
    program.assign(padded.at(..., *inside), x)
    return padded


def _windows(
    program: Program, x: Tensor, kernel: Sequence[int], fill: float, attributes: dict[str, Any]
) -> Tensor:
    """Indexed by batch, channel, the window's position, and the place within the window."""
    if attributes.get("ceil_mode") or attributes["auto_pad"] not in (b"NOTSET", b"VALID"):
        raise UnsupportedError("with ceil_mode or automatic padding")
    rank = len(kernel)
    strides = attributes.get("strides", [1] * rank)
    dilations = attributes.get("dilations", [1] * rank)
    x = program.reusable(x)
    if any(attributes.get("pads", [])):
        x = _padded(program, x, attributes["pads"], fill)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    image_axes: Any = tuple(range(2, 2 + rank))
    windows = x.rearranged(lambda places: sliding_window_view(places, spans, image_axes))
    return windows.at(..., *(slice(None, None, step) for step in (*strides, *dilations)))


def _convolution(program: Program, x: Tensor, weights: Any, biases: Any = 0.0, **attributes: Any) -> Tensor:
    """A dense layer on each window."""
    if attributes["group"] != 1 or isinstance(weights, Tensor):
        raise UnsupportedError("with groups, or with weights that depend on the observation")
    windows = _windows(program, x, weights.shape[2:], 0.0, attributes)
    n_outer_axes = weights.ndim - 1  # the batch, and the window's position
    windows = windows.rearranged(lambda places: np.moveaxis(places, 1, n_outer_axes))
    inputs = windows.reshaped(*windows.shape[:n_outer_axes], -1)
    outputs = program.dense(inputs, weights.reshape(len(weights), -1).T, biases)
    return outputs.rearranged(lambda places: np.moveaxis(places, -1, 1))


def _max_pool(program: Program, x: Tensor, *, kernel_shape: list[int], **attributes: Any) -> Tensor:
    windows = _windows(program, x, kernel_shape, -math.inf, attributes)
    window_axes = range(-len(kernel_shape), 0)
    return _without_axes(program.reduce(*LARGEST, windows, window_axes), window_axes)


def _average_pool(program: Program, x: Tensor, *, kernel_shape: list[int], **attributes: Any) -> Tensor:
    if any(attributes.get("pads", [])) and not attributes["count_include_pad"]:
        raise UnsupportedError("with padding that does not count")
    windows = _windows(program, x, kernel_shape, 0.0, attributes)
    window_axes = range(-len(kernel_shape), 0)
    return _without_axes(_mean(program, windows, window_axes), window_axes)


# Each takes the program, the operator's inputs, and its attributes by name.
OPERATORS: dict[str, Callable[..., Value]] = {
    "Shape": _shape,
    "Concat": _concatenate,
    "Max": functools.partial(_pairwise, "larger({0}, {1})"),
    "Min": functools.partial(_pairwise, "smaller({0}, {1})"),
    "Clip": _clip,
    "Cast": _cast,
    "Pow": _power,
    "Mod": _remainder,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "ReduceSum": _reduction(_folding(*SUM)),
    "ReduceProd": _reduction(_folding(*PRODUCT)),
    "ReduceMax": _reduction(_folding(*LARGEST)),
    "ReduceMin": _reduction(_folding(*SMALLEST)),
    "ReduceMean": _reduction(_mean),
    "ReduceL2": _reduction(_norm),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "ArgMax": functools.partial(_index_of, LARGEST),
    "ArgMin": functools.partial(_index_of, SMALLEST),
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
}
# These take the place of the others where the result is an integer.
INTEGER_OPERATORS: dict[str, Callable[..., Value]] = {
    "ReduceMean": _reduction(_truncated(_mean)),
    "ReduceL2": _reduction(_truncated(_norm)),
    "ReduceLogSumExp": _reduction(_truncated(_log_sum_exp)),
}
