"""The commands that open a window or write a video."""

from pathlib import Path
from typing import Annotated

import typer

from agents.cli import window
from agents.cli.env_changes import changed_env_kwargs
from agents.cli.options import Best, EnvSettings, RunFolder, StartSeed
from agents.cli.parsing import parse_settings
from agents.evaluation import scoring
from agents.evaluation.video import record
from agents.runs.folder import Run


def watch(
    folder: RunFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .gif or .mp4, not a window.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 1,
    seed: StartSeed = scoring.FIRST_SEED,
    best: Best = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the video.")] = False,
    settings: EnvSettings = None,
) -> None:
    """Show a run's model in a window, where you can push it, or write a video of it."""
    run = Run(folder)
    env_id = run.recipe.env_id
    env_kwargs = changed_env_kwargs(run.recipe, parse_settings(settings))
    if output is None:
        window.watch(run.load_agent(best), env_id, episodes, seed, env_kwargs)
    elif output.expanduser().exists() and not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    else:
        record(run.load_agent(best), env_id, output, episodes, seed, **env_kwargs)
        print(f"wrote {output}")


def play(
    env_id: Annotated[str, typer.Argument(metavar="ENV", help="One of our ids.")],
    settings: EnvSettings = None,
) -> None:
    """Swing it up yourself, with the left and right arrow keys."""
    window.play(env_id, parse_settings(settings))
