"""Runs an export as its user will: in onnxruntime, or through a C compiler."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from agents.export.checking import Act

_DRIVER = r"""
#include <stdio.h>
#include "policy.c"

int main(void)
{
    static float observation[POLICY_OBSERVATION_SIZE], action[POLICY_ACTION_SIZE];
    FILE *observations = fopen("observations", "rb"), *actions = fopen("actions", "wb");
    while (fread(observation, sizeof observation, 1, observations)) {
        policy(observation, action);
        fwrite(action, sizeof action, 1, actions);
    }
    return fclose(actions);
}
"""


def run_onnx(model: bytes) -> Act:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no class of their own
        raise ValueError(f"cannot export this policy, since onnxruntime cannot run it: {error}") from error
    return lambda observations: session.run(["action"], {"observation": observations})[0]


def find_compiler() -> list[str] | None:
    """The command in `CC`, or else the system's."""
    if command := shlex.split(os.environ.get("CC", "")):
        if not (found := shutil.which(command[0])):
            raise FileNotFoundError(f"CC names {command[0]}, which is not a program")
        return [str(Path(found).absolute()), *command[1:]]
    return next(([name] for name in ("cc", "gcc", "clang") if shutil.which(name)), None)


@contextlib.contextmanager
def run_c(source: str, compiler: list[str]) -> Iterator[Act]:
    """In a process of its own. The actions come back flat."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*command: str) -> None:
            try:
                subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise ValueError(
                    f"{compiler[0]} cannot check the C file; CC must name a compiler for this machine, "
                    f"not a cross-compiler ({(getattr(error, 'stderr', None) or str(error))[:500].strip()})"
                ) from error

        def act(observations: np.ndarray) -> np.ndarray:
            observations.tofile(folder / "observations")
            run(str(folder / "driver"))
            return np.fromfile(folder / "actions", np.float32)

        (folder / "policy.c").write_text(source)
        (folder / "driver.c").write_text(_DRIVER)
        run(*compiler, "-std=c99", "-O2", "driver.c", "-o", "driver", "-lm")
        yield act
