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
    name: Annotated[
        str, typer.Option(help="The C function's name, and the start of every other name in the file.")
    ] = "policy",
    period: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time between calls, in place of the env's.")
    ] = None,
    harmless: Annotated[
        list[str] | None,
        typer.Option(metavar="WRAPPER", help="A wrapper's class that changes no observation and no action."),
    ] = None,
) -> None:
    """Write a run's policy as an ONNX model or a C file."""
    run = Run(folder)
    output = output.expanduser()
    if output.is_file() and not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    written = export_policy(run.load_agent(best), output, name=name, period=period, harmless=harmless or ())
    print(f"wrote {written}")
