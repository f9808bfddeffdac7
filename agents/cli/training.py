"""The command that trains."""

import inspect
from pathlib import Path
from typing import Annotated

import typer

from agents.cli.options import Settings
from agents.cli.parsing import parse_settings
from agents.recipes.env_ids import in_a_file_name
from agents.runs import training


def train(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="An env's id, a recipe from `list`, or FILE.py:NAME.")
    ],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="Another env for a recipe: any id, or module:Id.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: 0]")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The budget, in all.")] = None,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. [default: runs/NAME[-ID]-SEED]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a run that is there, once this one has finished.")
    ] = False,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Time between checkpoints.")] = 30.0,
) -> None:
    """Train an env's best recipe, or the one that you name. Ctrl-C keeps what was learned."""
    overrides = parse_settings(settings)
    for setting in overrides:
        if setting in inspect.signature(training.train).parameters:
            raise ValueError(f"{setting} is no setting of a recipe; see the options in --help")
    for option, field, value in (("--env", "env_id", env), ("--steps", "total_timesteps", steps)):
        if value is not None and field in overrides:
            raise ValueError(f"pass {option} or --set {field}, not both")
        if value is not None:
            overrides[field] = value
    stem = training.run_name(name) if env is None else f"{training.run_name(name)}-{in_a_file_name(env)}"
    try:
        training.train(
            name,
            seed,
            out or Path("runs") / f"{stem}-{seed or 0}",
            resume=resume,
            overwrite=overwrite,
            checkpoint_seconds=checkpoint_seconds,
            progress_bar=True,
            **overrides,
        )
    except training.TrainingInterrupted as interruption:
        print(interruption)
        raise typer.Exit(130) from None
