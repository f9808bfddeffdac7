"""Runs recipes over seeds, on this machine's cores or on a Dask cluster. Only this process writes."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from agents.recipe import Recipe
from agents.studies.executors import open_executor
from agents.studies.records import Job, Probe, Record
from agents.training.catalogue import get_recipe
from pendulum_envs.checks import check_count


@dataclass
class Results:
    records: dict[str, list[Record]]  # by label, in the order of the seeds; diverged runs among them
    failures: dict[tuple[str, int], str]  # runs that left no record, by label and seed; they are tried again
    files: dict[tuple[str, int], Path]


def grid(recipe: str | Recipe, choices: Mapping[str, Sequence[Any]]) -> dict[str, Recipe]:
    """A labelled recipe for every combination of the choices."""
    for name, values in choices.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise ValueError(f"the grid needs a list of values for {name}, got {values!r}")
    variants: dict[str, Recipe] = {}
    for combination in itertools.product(*choices.values()):
        overrides = dict(zip(choices, combination, strict=True))
        label = ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in overrides.items())
        label = label or (recipe if isinstance(recipe, str) else "recipe")
        variants[f"{label} #{len(variants) + 1}" if label in variants else label] = get_recipe(
            recipe, **overrides
        )
    return variants


def run_variants(
    variants: Mapping[str, Recipe],
    seeds: Iterable[int],
    folder: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    probe: Probe | None = None,
) -> Results:
    """Run each variant on each seed, unless `folder` has its record already."""
    seeds, folder = list(dict.fromkeys(seeds)), Path(folder)
    check_count("the number of seeds", len(seeds))
    for seed in seeds:
        check_count("seed", seed, low=0, high=2**32 - 1)
    if workers is not None:
        check_count("workers", workers)
    folder.mkdir(parents=True, exist_ok=True)
    jobs = {
        (label, seed): Job(recipe, int(seed), probe) for seed in seeds for label, recipe in variants.items()
    }
    paths = {run: folder / job.file_name for run, job in jobs.items()}
    records = {path: Record.load(path) for path in paths.values() if path.exists()}
    missing = {paths[run]: job for run, job in jobs.items() if paths[run] not in records}
    errors: dict[Path, str] = {}
    if missing:
        with open_executor(workers, scheduler) as executor:
            futures = {executor.submit(job): path for path, job in missing.items()}
            total = len(records) + len(missing)
            for future in tqdm(as_completed(futures), "runs", total, initial=len(records), unit="run"):
                path = futures[future]
                if (error := future.exception()) is not None:
                    errors[path] = f"{type(error).__name__}: {error}"
                else:
                    records[path] = future.result()
                    records[path].save(path)
    return Results(
        {
            label: [records[path] for seed in seeds if (path := paths[label, seed]) in records]
            for label in variants
        },
        {run: errors[path] for run, path in paths.items() if path in errors},
        paths,
    )
