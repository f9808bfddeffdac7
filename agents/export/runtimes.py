"""Runs an export as its user will: in onnxruntime, or through a C compiler."""

import contextlib
import logging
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

_SYSTEM_COMPILERS = ("cc", "gcc", "clang")
_DRIVER = """
#include <stdio.h>
#include "policy.c"

int main(void)
{{
    static float {name}_input[{macro}_OBSERVATION_SIZE], {name}_output[{macro}_ACTION_SIZE];
    FILE *{name}_inputs = fopen("observations", "rb"), *{name}_outputs = fopen("actions", "wb");
    while (fread({name}_input, sizeof {name}_input, 1, {name}_inputs)) {{
        {name}({name}_input, {name}_output);
        fwrite({name}_output, sizeof {name}_output, 1, {name}_outputs);
    }}
    return fclose({name}_outputs);
}}
"""
# What a compiler must be able to build and run, before it is given a policy.
_TRIAL_SOURCE = """
#include <math.h>
#define TRIAL_OBSERVATION_SIZE 1
#define TRIAL_ACTION_SIZE 1
void trial(const float *observation, float *action) { action[0] = expf(observation[0]); }
"""


class CompilerError(ValueError):
    """A C file could not be compiled, or the program could not be run."""


def run_onnx(model: bytes) -> Act:
    """The model as a function of a batch of observations."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no class of their own
        raise ValueError(f"cannot export this policy, since onnxruntime cannot run it: {error}") from error
    return lambda observations: session.run(["action"], {"observation": observations})[0]


def find_compiler() -> list[str] | None:
    """The first command that builds programs for this machine: the one in `CC`, or else the system's.

    `CC` is often a cross-compiler on a machine that exports for a microcontroller.
    """
    commands = [name for name in _SYSTEM_COMPILERS if shutil.which(name)]
    if os.environ.get("CC", "").strip():
        commands.insert(0, os.environ["CC"].strip())
    for command in commands:
        try:
            compiler = _split_command(command)
            with run_c(_TRIAL_SOURCE, "trial", compiler) as act:
                act(np.zeros(1, np.float32))
        except ValueError as error:
            logging.getLogger(__name__).warning("%s cannot check a C file here: %s", command, error)
        else:
            return compiler
    return None


def _split_command(command: str) -> list[str]:
    """The program's full path, and its arguments. A path on Windows has backslashes, and often spaces."""
    if shutil.which(command):
        words = [command]
    else:
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split = True
        lexer.commenters = ""
        lexer.escape = ""
        words = list(lexer)
    program = shutil.which(words[0])
    if program is None:
        raise CompilerError(f"{words[0]} is not a program")
    return [str(Path(program).absolute()), *words[1:]]


@contextlib.contextmanager
def run_c(source: str, name: str, compiler: list[str]) -> Iterator[Act]:
    """The function `name` in `source`, in a process of its own. The actions come back flat."""
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)

        def act(observations: np.ndarray) -> np.ndarray:
            observations.tofile(folder / "observations")
            _run([str(folder / "driver")], folder)
            return np.fromfile(folder / "actions", np.float32)

        (folder / "policy.c").write_text(source)
        (folder / "driver.c").write_text(_DRIVER.format(name=name, macro=name.upper()))
        _run([*compiler, "-std=c99", "-O2", "driver.c", "-o", "driver", "-lm"], folder)
        yield act


def _run(command: list[str], folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CompilerError(f"{Path(command[0]).name} cannot be run ({error.strerror})") from error
    except subprocess.CalledProcessError as error:
        reason = error.stderr[:500].strip() or f"exit status {error.returncode}"
        raise CompilerError(f"{Path(command[0]).name} failed on the C file ({reason})") from error
