"""The table of commands, with `list` and `demo`."""

from pathlib import Path
from typing import Annotated

import rich
import torch as th
import typer
from rich.table import Column, Table

from agents.cli import exporting, scoring, studying, training, watching
from agents.cli.demo import run_demo
from agents.recipes.catalogue import BEST_RECIPES, RECIPES
from agents.studies import STUDIES
from pendulum_envs import TASKS

app = typer.Typer(
    help="Train, score and watch pendulum swing-ups, and reproduce the two papers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _use_one_thread() -> None:
    th.set_num_threads(1)  # the networks are too small to share out, and results then match the studies'


def _table(names: str, *others: str) -> Table:
    """The names are for typing, so they are never cut short."""
    return Table(Column(names, no_wrap=True), *others, box=None)


@app.command("list")
def list_everything() -> None:
    """List the environments, recipes and studies."""
    envs = _table("environment", "steps", "best recipe")
    recipes = _table("recipe", "steps", "what it is")
    studies = _table("study", "what it shows")
    for env_id, (_, steps) in TASKS.items():
        envs.add_row(env_id, f"{steps:,}", BEST_RECIPES[env_id])
    for name, recipe in RECIPES.items():
        recipes.add_row(name, f"{recipe.total_timesteps:,}", f"{recipe.description} ({recipe.env_id})")
    for name, study in STUDIES.items():
        studies.add_row(name, study.description)
    rich.print(envs, "", recipes, "", studies)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="A new folder is made in here.")] = Path("runs"),
    seed: Annotated[int, typer.Option(min=0, help="For all three trainings.")] = 0,
) -> None:
    """Solve both papers' tasks and the cart double from scratch, and write a GIF and a curve of each."""
    if not run_demo(out, seed):
        raise typer.Exit(1)


for command in (
    training.train,
    scoring.evaluate,
    watching.watch,
    watching.play,
    exporting.export,
    studying.reproduce,
    studying.study,
):
    app.command()(command)
