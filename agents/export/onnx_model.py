"""The controller as an ONNX model, by torch's exporter."""

import contextlib
import json
import logging
import re
import warnings
from collections.abc import Iterator

import onnx
import torch as th
from onnxscript import optimizer

from agents.export.controller import Controller, unvalidated_distributions
from agents.export.interface import Interface

OPSET = 18  # the oldest that torch writes, so that the most runtimes read it
IR_VERSION = 8  # the one that came with that opset; a runtime refuses any newer than it knows


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of torchvision, and of attributes that SB3's distributions set."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(None):
            yield
    finally:
        logging.disable(disabled_level)


def convert(controller: Controller) -> onnx.ModelProto:
    """A graph from a batch of any size in `observation` to the same in `action`."""
    example = (th.zeros(2, *controller.input_space.shape),)
    try:
        with _quietly(), unvalidated_distributions():
            program = th.export.export(controller, example, dynamic_shapes=[{0: th.export.Dim("batch")}])
            converted = th.onnx.export(
                program,
                input_names=["observation"],
                output_names=["action"],
                opset_version=OPSET,
                verbose=False,
                optimize=False,  # its rewriting can lose a constant where one clip follows another
            )
            assert converted is not None
            optimizer.inline(converted.model)  # torch 2.9 leaves some operators as functions
            optimizer.remove_unused_nodes(converted.model)  # the critic, and the spread of the actions
            optimizer.fold_constants(converted.model, onnx_shape_inference=True)
            optimizer.remove_unused_nodes(converted.model)
    except Exception as error:
        raise ValueError(f"cannot export {controller.name}: {_cause(error)}") from error
    model = converted.model_proto
    model.ir_version = IR_VERSION
    graph = model.graph
    for tensor in (*graph.input, *graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    del graph.value_info[:]  # runtimes infer these shapes
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # tracebacks, with the paths of the user's machine
    return model


def label(model: onnx.ModelProto, name: str, interface: Interface) -> None:
    """Write the interface in the model: in words as its description, and as JSON in its metadata."""
    model.graph.name = name
    model.doc_string = "\n".join(interface.description())
    facts = {
        "period_seconds": interface.period,
        "observation_names": interface.observation_names,
        "observation_units": interface.observation_units,
        "action_limits": interface.action_limits,
        "action_units": interface.action_units,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})


def _cause(error: BaseException) -> str:
    """Torch's reports run to pages. The first sentence of the innermost one names the obstacle."""
    while error.__cause__:
        error = error.__cause__
    line = re.split(r"\n|\. ", str(error).strip())[0]
    if "data-dependent" in line:
        return "its forward pass branches in Python on a tensor's value; use torch.where"
    if ".numpy()" in line:
        return "its forward pass leaves torch for NumPy"
    return f"torch cannot turn its forward pass into a graph ({line})"
