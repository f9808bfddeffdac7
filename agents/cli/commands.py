"""The commands and their arguments."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import rich
import torch as th
import typer
from rich.table import Column, Table

from agents.cli import viewing
from agents.cli.demo import run_demo
from agents.cli.parsing import code_folder, find_recipe, parse_grid, parse_settings
from agents.cli.training import train_run
from agents.studies import STUDIES, Study, grid
from agents.training import evaluation
from agents.training.catalogue import RECIPES
from agents.training.describe import describe_recipe, fingerprint
from agents.training.runs import Run, RunLog, locked
from pendulum_envs import TASKS
from pendulum_envs.checks import check_choice

app = typer.Typer(
    help="Train, score and watch pendulum swing-ups, and reproduce the two papers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RecipeName = Annotated[str, typer.Argument(metavar="RECIPE", help="A name from `list`, or FILE.py:NAME.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `train` wrote.")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")]
Best = Annotated[bool, typer.Option("--best", help="Take the best model instead of the last.")]
StartSeed = Annotated[int, typer.Option(min=0, help="The first start's seed.")]
ResultsFolder = Annotated[Path, typer.Option(help="Where the records and the reports go.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes; by default one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Quick = Annotated[bool, typer.Option("--quick", help="Two seeds and short runs.")]


@app.callback()
def _use_one_thread() -> None:
    th.set_num_threads(1)  # the networks are too small to share out, and results then match the studies'


def _table(names: str, *others: str) -> Table:
    """The names are for typing, so they are never cut short."""
    return Table(Column(names, no_wrap=True), *others, box=None)


@app.command("list")
def list_everything() -> None:
    """List the environments, recipes and studies."""
    envs, studies = _table("environment", "steps"), _table("study", "what it shows")
    recipes = _table("recipe", "steps", "what it is")
    for env_id, (_, steps) in TASKS.items():
        envs.add_row(env_id, f"{steps:,}")
    for name, recipe in RECIPES.items():
        recipes.add_row(name, f"{recipe.total_timesteps:,}", f"{recipe.description} ({recipe.env_id})")
    for name, study in STUDIES.items():
        studies.add_row(name, study.description)
    rich.print(envs, "", recipes, "", studies)


@app.command()
def train(
    reference: RecipeName,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: 0]")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The budget, in all.")] = None,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. [default: runs/RECIPE-SEED]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run that is there.")] = False,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Time between checkpoints.")] = 30.0,
) -> None:
    """Train a recipe. Ctrl-C keeps what was learned."""
    name, overrides = reference.rpartition(":")[2], parse_settings(settings)
    folder = out or Path("runs") / f"{name}-{seed or 0}"
    if resume and overwrite:
        raise ValueError("pass --resume or --overwrite, not both")
    if steps and "total_timesteps" in overrides:
        raise ValueError("pass --steps or --set total_timesteps, not both")
    if resume:
        Run(folder)  # before the lock, which would make the folder
    else:
        recipe = find_recipe(reference).replace(**overrides | ({"total_timesteps": steps} if steps else {}))
        recipe.build(seed or 0)  # most bad settings fail here, before anything is written
    with locked(folder), contextlib.ExitStack() as at_the_end:
        if resume:
            run = _reopen(folder, name, seed, steps, overrides)
        else:
            run = Run.create(folder, name, recipe, seed or 0, overwrite, code_folder(reference))
            at_the_end.callback(run.discard_if_empty)
        agent, interrupted = train_run(run, RunLog(run, checkpoint_seconds))
        print(f"{folder}, at {agent.num_timesteps:,} steps: {_score(run)}")
    if interrupted:
        print("Stopped and saved. The same command with --resume goes on.")
        raise typer.Exit(130)


def _reopen(folder: Path, name: str, seed: int | None, steps: int | None, overrides: dict[str, Any]) -> Run:
    run = Run(folder)
    if name != run.name or seed not in (None, run.seed) or not run.recipe.has(**overrides):
        raise ValueError(
            f"{folder} is a run of {run.name} with seed {run.seed}; a resume can change only --steps"
        )
    if steps:
        run.set_budget(steps)
    return run


def _score(
    run: Run, best: bool = False, episodes: int | None = None, seed: int = evaluation.FIRST_SEED
) -> str:
    return str(
        evaluation.evaluate(run.load_agent(best), run.recipe.env_id, episodes, seed, **run.recipe.env_kwargs)
    )


@app.command()
def evaluate(
    folder: RunFolder,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default, as the goal is defined.")] = None,
    seed: StartSeed = evaluation.FIRST_SEED,
    best: Best = False,
) -> None:
    """Score a run's model, without exploration."""
    print(_score(Run(folder), best, episodes, seed))


@app.command()
def watch(
    folder: RunFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .gif or .mp4, not a window.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1)] = 1,
    seed: StartSeed = evaluation.FIRST_SEED,
    best: Best = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the video.")] = False,
) -> None:
    """Show a run's model in a window, or write a video of it."""
    run = Run(folder)
    if output is None:
        viewing.watch(run.load_agent(best), run.recipe, episodes, seed)
    elif output.exists() and not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    else:
        viewing.record(run.load_agent(best), run.recipe, output, episodes, seed)
        print(f"wrote {output}")


@app.command()
def play(env_id: Annotated[str, typer.Argument(metavar="ENV")], settings: Settings = None) -> None:
    """Swing it up yourself, with the left and right arrow keys."""
    viewing.play(env_id, parse_settings(settings))


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="A new folder is made in here.")] = Path("runs"),
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Solve both papers' tasks and the cart double from scratch, and write a GIF and a curve of each."""
    if not run_demo(out, seed):
        raise typer.Exit(1)


@app.command()
def reproduce(
    name: Annotated[str, typer.Argument(metavar="STUDY", help="A name from `list`.")],
    seeds: Annotated[int | None, typer.Option(min=1, help="How many, if not the study's own number.")] = None,
    quick: Quick = False,
    out: ResultsFolder = Path("results"),
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a study, and write its figures and table. Run it again to carry on."""
    check_choice("the study", name, STUDIES)
    _run_study(STUDIES[name], seeds, quick, out, workers, scheduler)


@app.command()
def study(
    reference: RecipeName,
    choices: Annotated[
        list[str] | None, typer.Option("--grid", metavar="NAME=A,B", help="Values to try.")
    ] = None,
    settings: Settings = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="How many. [default: 5]")] = None,
    quick: Quick = False,
    out: ResultsFolder = Path("results"),
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run any recipe over seeds and a grid of settings."""
    name, recipe, fixed = reference.rpartition(":")[2], find_recipe(reference), parse_settings(settings)
    variants = grid(recipe, parse_grid(choices), fixed) if choices else {name: recipe.replace(**fixed)}
    count = seeds or 5
    tag = fingerprint([count, *map(describe_recipe, variants.values())])[:6]  # another grid, another report
    chosen = Study(f"study-{name}-{tag}", variants, range(count))
    _run_study(chosen, seeds if quick else None, quick, out, workers, scheduler)


def _run_study(
    chosen: Study, seeds: int | None, quick: bool, out: Path, workers: int | None, scheduler: str | None
) -> None:
    chosen = chosen.shortened() if quick else chosen
    report = (chosen.with_seeds(seeds) if seeds else chosen).run(out, workers, scheduler)
    print(report.text)
    print(f"The figures and this table are in {report.folder}")
    if report.results.failures:
        raise typer.Exit(1)
