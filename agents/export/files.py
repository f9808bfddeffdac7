"""`export_policy`: convert, check, and only then write."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from agents.common.normalised import plain_agent
from agents.common.storage import replacing
from agents.export.checking import check_against_predict
from agents.export.controller import Controller

SUFFIXES = (".onnx", ".c")


class Export(NamedTuple):
    path: Path
    size: int  # bytes
    error: float  # the largest difference from `predict` that the check saw
    checked_with: str  # "onnxruntime", or the C compiler

    def __str__(self) -> str:
        size = f"{self.size / 1000:,.1f} kB"
        return f"{self.path} ({size}), within {self.error:.1g} of predict through {self.checked_with}"


def export_policy(agent: Any, path: str | Path) -> Export:
    """Write the deterministic policy of an agent as a `.onnx` or a `.c` file.

    The file takes the env's observation and gives the env's action. For `agent.policy` it takes what
    `predict` takes. A result that does not agree with `predict` raises an error, and leaves `path` as it was.
    """
    path = Path(path)
    if path.suffix not in SUFFIXES:
        raise ValueError(f"the file's name must end in .onnx or .c, got {path}")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    controller = Controller(plain_agent(agent))
    # ONNX takes a second to import, which `import agents` should not cost.
    from agents.export import c_source, onnx_model, operators, runtimes

    model = onnx_model.convert(controller)
    content, checked_with = model.SerializeToString(), "onnxruntime"
    error = check_against_predict(controller, runtimes.run_onnx(content), "the ONNX model")
    if path.suffix == ".c":
        source = c_source.write(operators.lower(model, controller.input_space.shape), controller)
        content = source.encode()
        if compiler := runtimes.find_compiler():
            with runtimes.run_c(source, compiler) as act:
                error, checked_with = check_against_predict(controller, act, "the C file"), compiler[0]
        else:
            logging.getLogger(__name__).warning(
                "no C compiler was found, so only the graph behind %s was checked; set CC to name one", path
            )
    with replacing(path) as file:
        file.write(content)
    return Export(path, len(content), error, checked_with)
