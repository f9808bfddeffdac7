"""The command that exports a run's policy."""

from pathlib import Path
from typing import Annotated

import typer

from agents.cli.options import Best, RunFolder
from agents.export.files import export_policy
from agents.runs.folder import Run


def export(
    folder: RunFolder,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .onnx or .c file.")],
    best: Best = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write a run's policy as an ONNX model or a C file."""
    run = Run(folder)
    if output.is_file() and not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    print(f"wrote {export_policy(run.load_agent(best), output)}")
