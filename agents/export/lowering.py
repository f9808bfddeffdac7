"""An ONNX graph as a program of loops, for a batch of one.

C holds every number as a float, so integers are exact up to 2**24. Truth values are 0 and 1.
"""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from agents.export.loops import Array, Program, Tensor, Value, as_tensor
from agents.export.onnx_model import OPSET
from agents.export.operators import (
    FORMULAS,
    INTEGER_FORMULAS,
    INTEGER_OPERATORS,
    OPERATORS,
    REARRANGING,
    UnsupportedError,
)


def lower(model: onnx.ModelProto, observation_shape: Sequence[int]) -> Program:
    """What depends on the observation becomes loops. All else is computed here and now."""
    graph = model.graph
    program = Program()
    dtypes = _dtypes(model)
    values: dict[str, Any] = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    values[""] = None  # an optional input that is left out
    observation = Array(math.prod(observation_shape), "observation")
    values["observation"] = Tensor.of(observation, (1, *observation_shape))
    n_readers = collections.Counter(name for node in graph.node for name in node.input)
    for node in graph.node:
        try:
            outputs = _lower_node(program, node, _inputs(node, values), dtypes.get(node.output[0]))
        except UnsupportedError as variant:
            what = f"{node.op_type} {variant}".strip()
            raise ValueError(f"cannot write the operator {what} in C; export to .onnx instead") from None
        for name, value in zip(node.output, outputs, strict=False):
            is_read_again = isinstance(value, Tensor) and n_readers[name] > 1
            values[name] = program.reusable(value) if is_read_again else value
    action = as_tensor(values["action"])
    program.assign(Tensor.of(Array(action.size, "action"), action.shape), action)
    return program


def _dtypes(model: onnx.ModelProto) -> dict[str, np.dtype]:
    """The type of the numbers in each node's outputs."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    dtypes = {}
    for value in (*graph.value_info, *graph.output):
        element_type = value.type.tensor_type.elem_type
        if element_type != onnx.TensorProto.UNDEFINED:
            dtypes[value.name] = onnx.helper.tensor_dtype_to_np_dtype(element_type)
    return dtypes


def _inputs(node: onnx.NodeProto, values: dict[str, Any]) -> list[Any]:
    for name in node.input:
        if name not in values:
            raise UnsupportedError(f"on the further output {name} of another")
    return [values[name] for name in node.input]


def _lower_node(program: Program, node: onnx.NodeProto, inputs: list[Any], dtype: np.dtype | None) -> list:
    """The node's outputs, whose numbers are of `dtype`."""
    if not any(isinstance(value, Tensor) for value in inputs):
        return _evaluate(node, *inputs)
    if node.op_type in REARRANGING:
        return _rearrange(node, *inputs)
    if node.op_type not in FORMULAS and node.op_type not in OPERATORS:
        raise UnsupportedError()
    if dtype is None or not (dtype.kind in "iub" or dtype in (np.float32, np.float64)):
        raise UnsupportedError(f"on numbers of the type {dtype}")
    is_integer = dtype.kind in "iu"
    formulas = FORMULAS | INTEGER_FORMULAS if is_integer else FORMULAS
    operators = OPERATORS | INTEGER_OPERATORS if is_integer else OPERATORS
    attributes = _attributes(node)
    result: Value
    if node.op_type in formulas:
        formula, *attribute_names = formulas[node.op_type]
        result = program.apply(formula, *inputs, *(attributes[name] for name in attribute_names))
    else:
        result = operators[node.op_type](program, *inputs, **attributes)
    if is_integer and dtype.itemsize < 4:  # small integers overflow long before a float loses a digit
        result = program.apply("wrapped({0}, {1}, {2})", result, np.iinfo(dtype).min, 256**dtype.itemsize)
    return [result]


def _rearrange(node: onnx.NodeProto, x: Tensor, *indices: Any) -> list[Tensor]:
    """ONNX's own implementation rearranges the places of the elements."""
    if any(isinstance(value, Tensor) for value in indices):
        raise UnsupportedError("with indices that depend on the observation")

    def new_places(output: int, places: np.ndarray) -> np.ndarray:
        return _evaluate(node, places, *indices)[output]

    return [x.rearranged(functools.partial(new_places, output)) for output in range(len(node.output))]


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """With the defaults of those that the node leaves out."""
    schema = onnx.defs.get_schema(node.op_type, OPSET)
    defaults = [each.default_value for each in schema.attributes.values() if each.default_value.name]
    return {each.name: onnx.helper.get_attribute_value(each) for each in (*defaults, *node.attribute)}


def _evaluate(node: onnx.NodeProto, *inputs: Any) -> list[Any]:
    """In NumPy. The inputs get new names, since a node may read one value twice."""
    names = [f"input {number}" if name else "" for number, name in enumerate(node.input)]
    renamed = onnx.helper.make_node(node.op_type, names, node.output)
    renamed.attribute.extend(node.attribute)
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    return list(ReferenceEvaluator(renamed, opsets={"": OPSET}).run(None, feeds))
