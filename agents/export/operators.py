"""Each ONNX operator as loops, for a batch of one. Integers and truth values are floats like the rest."""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator

from agents.export.loops import Array, Program, Tensor, Value, as_tensor
from agents.export.onnx_model import OPSET

# The numbers are the operator's inputs, and after those the attributes that are named beside the formula.
# `c_source.FUNCTIONS` defines what libm lacks.
FORMULAS: dict[str, tuple[str, ...]] = {
    **{
        name: (f"{name.lower()}f({{0}})",)
        for name in "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Exp Log Sqrt Erf Floor Ceil".split()  # noqa: SIM905
    },
    **{
        name: (f"{name.lower()}({{0}})",)
        for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Mish", "Sign")
    },
    "Add": ("({0} + {1})",),
    "Sub": ("({0} - {1})",),
    "Mul": ("({0} * {1})",),
    "Div": ("({0} / {1})",),
    "Neg": ("(-{0})",),
    "Reciprocal": ("(1.0f / {0})",),
    "Abs": ("fabsf({0})",),
    "Round": ("rintf({0})",),
    "Max": ("larger({0}, {1})",),
    "Min": ("smaller({0}, {1})",),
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
    "PRelu": ("leaky_relu({0}, {1})",),
    "LeakyRelu": ("leaky_relu({0}, {1})", "alpha"),
    "Elu": ("elu({0}, {1})", "alpha"),
    "Selu": ("({2} * elu({0}, {1}))", "alpha", "gamma"),
    "Celu": ("({1} * elu({0} / {1}, 1.0f))", "alpha"),
    "HardSigmoid": ("smaller(relu({1} * {0} + {2}), 1.0f)", "alpha", "beta"),
    "HardSwish": ("hard_swish({0})",),
}
# These only rearrange their first input, so ONNX's own implementation can rearrange the elements' places.
MOVES = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Slice", "Split", "Gather", "GatherND", "GatherElements"),
}
# What to do with one more element, and where to start.
SUM, LARGEST = ("{0} + {1}", 0.0), ("larger({0}, {1})", -math.inf)
SMALLEST, PRODUCT = ("smaller({0}, {1})", math.inf), ("{0} * {1}", 1.0)


class UnsupportedError(Exception):
    """A variant of an operator that has no loops here."""


def _clip(program: Program, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else program.apply("larger({0}, {1})", x, low)
    return x if high is None else program.apply("smaller({0}, {1})", x, high)


def _cast(program: Program, x: Tensor, *, to: int, **_: Any) -> Tensor:
    kind = onnx.helper.tensor_dtype_to_np_dtype(to).kind
    return program.apply({"f": "{0}", "b": "(float)({0} != 0.0f)"}.get(kind, "truncf({0})"), x)


def _power(program: Program, x: Value, exponent: Value) -> Tensor:
    if not isinstance(exponent, Tensor) and np.ndim(exponent) == 0 and exponent == 2:
        return program.apply("square({0})", x)
    return program.apply("powf({0}, {1})", x, exponent)


def _remainder(program: Program, x: Value, divisor: Value, *, fmod: int) -> Tensor:
    return program.apply("fmodf({0}, {1})" if fmod else "({0} - floorf({0} / {1}) * {1})", x, divisor)


def _matmul(program: Program, left: Value, right: Value) -> Tensor:
    if isinstance(left, Tensor) and isinstance(right, np.ndarray) and right.ndim == 2:
        return program.dense(left, right)
    left, right = as_tensor(left), as_tensor(right)
    if len(right.shape) == 1:
        return program.reduce(*SUM, program.apply("({0} * {1})", left, right), [-1]).at(..., 0)
    rows = right if len(left.shape) == 1 else right.at(..., None, slice(None), slice(None))
    products = program.apply("({0} * {1})", left.at(..., None), rows)
    return program.reduce(*SUM, products, [-2]).at(..., 0, slice(None))


def _gemm(program: Program, left: Any, right: Any, biases: Any = 0.0, **given: Any) -> Tensor:
    if given["transA"] or isinstance(right, Tensor) or isinstance(biases, Tensor):
        raise UnsupportedError("with weights that depend on the observation")
    weights = right.T if given["transB"] else right
    return program.dense(left, given["alpha"] * weights, given["beta"] * np.ravel(biases))


def _mean(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
    return program.apply("({0} / {1})", program.reduce(*SUM, x, axes), math.prod(x.shape[a] for a in axes))


def _log_sum_exp(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
    x = program.reusable(x)
    largest = program.reduce(*LARGEST, x, axes)
    total = program.reduce(*SUM, program.apply("expf({0} - {1})", x, largest), axes)
    return program.apply("({0} + logf({1}))", largest, total)


def _norm(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
    return program.apply("sqrtf({0})", program.reduce(*SUM, program.apply("square({0})", x), axes))


def _folding(formula: str, start: float) -> Callable[..., Tensor]:
    return lambda program, x, axes: program.reduce(formula, start, x, axes)


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def operator(program: Program, x: Tensor, axes: Any = None, *, keepdims: int, **_: Any) -> Tensor:
        axes = tuple(range(len(x.shape)) if axes is None or not np.size(axes) else np.ravel(axes).tolist())
        result = reduce(program, x, axes)
        return result if keepdims else result.moved(lambda places: places.squeeze(axes))

    return operator


def _place_of(extreme: tuple[str, float]) -> Callable[..., Tensor]:
    def first_place(program: Program, x: Tensor, axes: Sequence[int]) -> Tensor:
        x, places = program.reusable(x), np.indices(x.shape)[axes[0]]
        last = x.shape[axes[0]] - 1  # what NaN gives, so that the result is always a valid index
        hits = program.apply("({0} == {1} ? {2} : {3})", x, program.reduce(*extreme, x, axes), places, last)
        return program.reduce(*SMALLEST, hits, axes)

    reduce = _reduction(first_place)
    return lambda program, x, axis, keepdims, **_: reduce(program, x, [axis], keepdims=keepdims)


def _softmax(program: Program, x: Tensor, *, axis: int) -> Tensor:
    x = program.reusable(x)
    powers = program.reusable(program.apply("expf({0} - {1})", x, program.reduce(*LARGEST, x, [axis])))
    return program.apply("({0} / {1})", powers, program.reduce(*SUM, powers, [axis]))


def _log_softmax(program: Program, x: Tensor, *, axis: int) -> Tensor:
    x = program.reusable(x)
    return program.apply("({0} - {1})", x, _log_sum_exp(program, x, [axis]))


def _layer_norm(program: Program, x: Tensor, scale: Value, bias: Value = 0.0, **given: Any) -> Tensor:
    x, axes = program.reusable(x), range(given["axis"] % len(x.shape), len(x.shape))
    centred = program.apply("({0} - {1})", x, _mean(program, x, axes))
    variance = _mean(program, program.apply("square({0})", centred), axes)
    deviation = program.apply("sqrtf({0} + {1})", variance, given["epsilon"])
    return program.apply("({0} / {1} * {2} + {3})", centred, deviation, scale, bias)


def _batch_norm(program: Program, x: Tensor, *statistics: np.ndarray, epsilon: float, **_: Any) -> Tensor:
    scale, bias, mean, variance = (each.reshape(-1, *[1] * (len(x.shape) - 2)) for each in statistics)
    return program.apply("(({0} - {1}) * {2} + {3})", x, mean, scale / np.sqrt(variance + epsilon), bias)


def _windows(
    program: Program, x: Tensor, kernel: Sequence[int], fill: float, given: dict[str, Any]
) -> Tensor:
    """Indexed by batch, channel, the window's position, and the place within the window."""
    if given.get("ceil_mode") or given["auto_pad"] not in (b"NOTSET", b"VALID"):
        raise UnsupportedError("with ceil_mode or automatic padding")
    rank, sizes, x = len(kernel), x.shape[2:], program.reusable(x)
    strides, dilations = given.get("strides", [1] * rank), given.get("dilations", [1] * rank)
    if any(pads := given.get("pads", [])):
        padded = program.new(
            (*x.shape[:2], *np.sum([pads[:rank], sizes, pads[rank:]], axis=0).tolist()), fill
        )
        program.assign(padded.at(..., *(slice(pads[i], pads[i] + sizes[i]) for i in range(rank))), x)
        x = padded
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    windows = x.moved(lambda places: sliding_window_view(places, spans, tuple(range(2, 2 + rank))))  # type: ignore[call-overload]
    return windows.at(..., *(slice(None, None, step) for step in (*strides, *dilations)))


def _convolution(program: Program, x: Tensor, weights: Any, biases: Any = 0.0, **given: Any) -> Tensor:
    """A dense layer on each window."""
    if given["group"] != 1 or isinstance(weights, Tensor):
        raise UnsupportedError("with groups, or with weights that depend on the observation")
    windows = _windows(program, x, weights.shape[2:], 0.0, given)
    windows = windows.moved(lambda places: np.moveaxis(places, 1, weights.ndim - 1))
    inputs = windows.reshaped(*windows.shape[: weights.ndim - 1], -1)
    outputs = program.dense(inputs, weights.reshape(len(weights), -1).T, biases)
    return outputs.moved(lambda places: np.moveaxis(places, -1, 1))


def _max_pool(program: Program, x: Tensor, *, kernel_shape: list[int], **given: Any) -> Tensor:
    windows = _windows(program, x, kernel_shape, -math.inf, given)
    return _reduction(_folding(*LARGEST))(program, windows, range(-len(kernel_shape), 0), keepdims=0)


def _average_pool(program: Program, x: Tensor, *, kernel_shape: list[int], **given: Any) -> Tensor:
    if any(given.get("pads", [])) and not given["count_include_pad"]:
        raise UnsupportedError("with padding that does not count")
    windows = _windows(program, x, kernel_shape, 0.0, given)
    return _reduction(_mean)(program, windows, range(-len(kernel_shape), 0), keepdims=0)


# Each takes the program, the operator's inputs, and its attributes by name.
OPERATORS: dict[str, Callable[..., Value]] = {
    "Shape": lambda program, x, start, end=None: np.array(x.shape[start:end], np.int64),
    "Concat": lambda program, *parts, axis: program.join(parts, axis),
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
    "ArgMax": _place_of(LARGEST),
    "ArgMin": _place_of(SMALLEST),
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
}


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    defaults = [each.default_value for each in onnx.defs.get_schema(node.op_type, OPSET).attributes.values()]
    return {
        each.name: onnx.helper.get_attribute_value(each) for each in (*defaults, *node.attribute) if each.name
    }


def _evaluate(node: onnx.NodeProto, *inputs: Any) -> list[Any]:
    """In NumPy. The inputs get names of their own, since a node may read one value twice."""
    names = [name and f"input {number}" for number, name in enumerate(node.input)]
    alone = onnx.helper.make_node(node.op_type, names, node.output)
    alone.attribute.extend(node.attribute)
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    return list(ReferenceEvaluator(alone, opsets={"": OPSET}).run(None, feeds))


def _lower_node(program: Program, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
    kind = node.op_type
    if not any(isinstance(value, Tensor) for value in inputs):
        return _evaluate(node, *inputs)
    if kind in MOVES:
        x, *indices = inputs
        if any(isinstance(value, Tensor) for value in indices):
            raise UnsupportedError("with indices that depend on the observation")

        def move(output: int, places: np.ndarray) -> np.ndarray:
            return _evaluate(node, places, *indices)[output]

        return [x.moved(functools.partial(move, output)) for output in range(len(node.output))]
    if kind in FORMULAS:
        formula, *names = FORMULAS[kind]
        return [program.apply(formula, *inputs, *(_attributes(node)[name] for name in names))]
    if kind in OPERATORS:
        return [OPERATORS[kind](program, *inputs, **_attributes(node))]
    raise UnsupportedError()


def lower(model: onnx.ModelProto, observation_shape: Sequence[int]) -> Program:
    graph, program = model.graph, Program()
    values: dict[str, Any] = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    observation = Array(math.prod(observation_shape), "observation")
    values |= {"": None, "observation": Tensor.of(observation, (1, *observation_shape))}
    readers = collections.Counter(name for node in graph.node for name in node.input)
    for node in graph.node:
        try:
            if missing := [name for name in node.input if name not in values]:
                raise UnsupportedError(f"on the further output {missing[0]} of another")
            outputs = _lower_node(program, node, [values[name] for name in node.input])
        except UnsupportedError as variant:
            what = f"{node.op_type} {variant}".strip()
            raise ValueError(f"cannot write the operator {what} in C; export to .onnx instead") from None
        for name, value in zip(node.output, outputs, strict=False):
            values[name] = (
                program.reusable(value) if isinstance(value, Tensor) and readers[name] > 1 else value
            )
    action = as_tensor(values["action"])
    program.assign(Tensor.of(Array(math.prod(action.shape), "action"), action.shape), action)
    return program
