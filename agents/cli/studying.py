"""The commands that run studies."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from agents.cli.options import Settings
from agents.cli.parsing import parse_grid, parse_settings
from agents.recipes.catalogue import get_recipe
from agents.recipes.description import describe_recipe, fingerprint
from agents.recipes.recipe import Recipe
from agents.recipes.user_files import read_if_file
from agents.runs.training import run_name
from agents.studies import STUDIES, Study, compare, grid
from pendulum_envs.checks import check_choice

ResultsFolder = Annotated[Path, typer.Option(help="Where the records and the reports go.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes; by default one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Quick = Annotated[bool, typer.Option("--quick", help="Two seeds and short runs.")]
DEFAULT_SEEDS = 5
NAMES_IN_A_FOLDER = 4  # of the recipes, in the name of a report's folder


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
    references: Annotated[
        list[str], typer.Argument(metavar="RECIPE...", help="Names from `list`, or FILE.py:NAME.")
    ],
    envs: Annotated[
        list[str] | None, typer.Option("--env", metavar="ID", help="Run each recipe on it. Repeat for more.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The same budget in steps for all.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The same budget in CPU seconds for all.")] = None,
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
    """Run recipes over seeds, envs and a grid of settings, and overlay their curves."""
    recipes = _labelled(references)
    tried = parse_grid(choices)
    fixed = parse_settings(settings)
    if steps and "total_timesteps" in fixed:
        raise ValueError("pass --steps or --set total_timesteps, not both")
    if steps:
        fixed["total_timesteps"] = steps
    count = seeds or DEFAULT_SEEDS
    if len(recipes) > 1 or envs or seconds is not None:
        chosen: Study = compare("", recipes, envs or (), range(count), seconds, tried, fixed)
    else:
        ((name, recipe),) = recipes.items()
        variants = grid(recipe, tried, fixed) if tried else {name: get_recipe(recipe, **fixed)}
        chosen = Study("", variants, range(count))
    # The folder's name has a hash of what was asked, so that another grid gets another report.
    identity: list[object] = [count, *map(describe_recipe, chosen.variants.values())]
    if seconds:
        identity.append(seconds)
    names = "-".join(map(run_name, list(recipes)[:NAMES_IN_A_FOLDER]))
    chosen = dataclasses.replace(chosen, name=f"study-{names}-{fingerprint(identity)[:6]}")
    _run_study(chosen, seeds if quick else None, quick, out, workers, scheduler)


def _labelled(references: list[str]) -> dict[str, str | Recipe]:
    """By name, or with their files where two have the same name."""
    names = {reference: run_name(reference) for reference in references}
    counts = Counter(names.values())
    recipes = {}
    for reference, name in names.items():
        label = name if counts[name] == 1 else reference
        recipes[label] = read_if_file(reference)
    return recipes


def _run_study(
    chosen: Study, seeds: int | None, quick: bool, out: Path, workers: int | None, scheduler: str | None
) -> None:
    if quick:
        chosen = chosen.shortened()
    if seeds:
        chosen = chosen.with_seeds(seeds)
    report = chosen.run(out, workers, scheduler)
    print(report.text)
    if not report.results.finished():
        raise typer.Exit(1)
    print(f"The figures and this table are in {report.folder}")
    if report.results.failures:
        raise typer.Exit(1)
