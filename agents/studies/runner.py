"""Runs recipes over seeds, on this machine's cores or on a Dask cluster. Only this process writes."""

import contextlib
import importlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from tqdm import tqdm

from agents.recipe import Recipe
from agents.studies.executors import Cluster, Cores
from agents.studies.records import Job, Probe, Record
from agents.training.catalogue import get_recipe
from pendulum_envs.checks import check_count


@dataclass
class Results:
    records: dict[str, list[Record]]  # by label, in the order of the seeds; diverged runs among them
    failures: dict[tuple[str, int], str]  # runs that gave no result, by label and seed; they are tried again
    files: dict[tuple[str, int], Path]


class _Stored(NamedTuple):
    path: Path
    record: Record


def grid(
    recipe: str | Recipe, choices: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any] | None = None
) -> dict[str, Recipe]:
    """A labelled recipe for every combination of the choices. All of them get the `fixed` overrides."""
    fixed = fixed or {}
    for name, values in choices.items():
        if name in fixed:
            raise ValueError(f"{name} is set twice: to {fixed[name]!r}, and in the grid")
        if not isinstance(values, list | tuple | range) or not values:
            raise ValueError(f"the grid needs a list of values for {name}, got {values!r}")
    variants: dict[str, Recipe] = {}
    for combination in itertools.product(*choices.values()):
        overrides = dict(zip(choices, combination, strict=True))
        label = ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in overrides.items())
        label = label or (recipe if isinstance(recipe, str) else "recipe")
        variants[f"{label} #{len(variants) + 1}" if label in variants else label] = get_recipe(
            recipe, **fixed, **overrides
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
    """Run each variant on each seed, unless `folder` has a record that the same code made."""
    seeds, folder = list(dict.fromkeys(seeds)), Path(folder)
    check_count("the number of seeds", len(seeds))
    for seed in seeds:
        check_count("seed", seed, low=0, high=2**32 - 1)
    if workers is not None:
        check_count("workers", workers)
        if scheduler:
            raise ValueError("pass workers or scheduler, not both: a cluster has its own workers")
    folder.mkdir(parents=True, exist_ok=True)
    importlib.invalidate_caches()  # the user may just have written a module
    names: dict[tuple[str, int], str] = {}
    jobs: dict[str, bytes] = {}  # by name, since two variants may be the same
    failures: dict[tuple[str, int], str] = {}
    for seed, (label, recipe) in itertools.product(seeds, variants.items()):
        try:
            job = Job(recipe, int(seed), probe)
            name = job.file_name
            jobs[name], names[label, seed] = cloudpickle.dumps(job), name
        except Exception as error:  # pickling runs the user's code
            failures[label, seed] = f"it cannot be sent to a worker: {error}"
    with contextlib.closing(Cluster(scheduler) if scheduler else Cores(workers)) as pool:
        done, errors = _complete(jobs, folder, pool)
    return Results(
        {
            label: [done[name].record for seed in seeds if (name := names.get((label, seed), "")) in done]
            for label in variants
        },
        failures | {run: errors[name] for run, name in names.items() if name in errors},
        {run: done[name].path for run, name in names.items() if name in done},
    )


def _complete(
    jobs: Mapping[str, bytes], folder: Path, pool: Cores | Cluster
) -> tuple[dict[str, _Stored], dict[str, str]]:
    """A record or an error for each job."""
    done: dict[str, _Stored] = {}
    errors: dict[str, str] = {}
    for name in jobs:
        for path in sorted(folder.glob(f"{Path(name).stem}.*npz")):
            record = Record.load(path)
            if not pool.other_code(record) and pool.has_current(record):
                done[name] = _Stored(path, record)
                break
    missing = {name: job for name, job in jobs.items() if name not in done}
    for name, outcome in tqdm(
        pool.run(missing), "runs", len(jobs), initial=len(done), unit="run", disable=not missing
    ):
        if isinstance(outcome, str):
            errors[name] = outcome
            continue
        path, record = _unused(folder / name), Record.from_bytes(outcome)
        record.save(path)
        if differing := pool.other_code(record):
            errors[name] = f"the worker's code is not this machine's; update its {', '.join(differing)}"
        else:
            done[name] = _Stored(path, record)
    return done, errors


def _unused(path: Path) -> Path:
    """Records that other code made are kept, and are good again if that code comes back."""
    numbered = (path.with_suffix(f".{number}.npz") for number in itertools.count(2))
    return next(other for other in itertools.chain([path], numbered) if not other.exists())
