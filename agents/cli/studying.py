"""The commands that run studies."""

from pathlib import Path
from typing import Annotated

import typer

from agents.cli.options import RecipeName, Settings
from agents.cli.parsing import find_recipe, parse_grid, parse_settings
from agents.studies import STUDIES, Study, grid
from agents.training.describe import describe_recipe, fingerprint
from pendulum_envs.checks import check_choice

ResultsFolder = Annotated[Path, typer.Option(help="Where the records and the reports go.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes; by default one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Quick = Annotated[bool, typer.Option("--quick", help="Two seeds and short runs.")]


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
