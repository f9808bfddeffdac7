"""Runs recipes over seeds, on this machine's cores or on a Dask cluster. Only this process writes."""

import contextlib
import importlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from tqdm import tqdm

from agents.recipes.catalogue import get_recipe
from agents.recipes.env_ids import RefusedError
from agents.recipes.recipe import Recipe
from agents.studies.executors import Cluster, Cores
from agents.studies.jobs import Job, Pilot, Probe
from agents.studies.records import Record, Records
from pendulum_envs.checks import check_count, check_positive

Key = TypeVar("Key")


@dataclass
class Results:
    records: dict[str, list[Record]]  # by label, in the order of the seeds; diverged runs among them
    failures: dict[tuple[str, int], str]  # runs that gave no result, by label and seed; they are tried again
    files: dict[tuple[str, int], Path]
    refusals: dict[str, str] = field(default_factory=dict)  # why a variant could not even be built

    def finished(self) -> Records:
        return {label: runs for label, runs in self.records.items() if runs}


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
    seconds: float | None = None,
) -> Results:
    """Run each variant on each seed, unless `folder` has a record that the same code made.

    With `seconds`, each variant gets the steps that a `Pilot` of it takes in that much CPU time.
    """
    if seconds is not None:
        check_positive("seconds", seconds)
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
    ready, failures = dict(variants), dict[tuple[str, int], str]()
    with contextlib.closing(Cluster(scheduler) if scheduler else Cores(workers)) as pool:
        if seconds is not None:
            pilots = {label: partial(Pilot, recipe, seconds) for label, recipe in variants.items()}
            timed, errors = _send(pilots, folder, pool, "pilots")
            failures = {(label, seed): error for label, error in errors.items() for seed in seeds}
            ready = {
                label: variants[label].replace(total_timesteps=int(pilot.record.arrays["steps"]))
                for label, pilot in timed.items()
            }
        runs = {
            (label, seed): partial(Job, recipe, int(seed), probe)
            for seed, (label, recipe) in itertools.product(seeds, ready.items())
        }
        done, run_errors = _send(runs, folder, pool, "runs")
    failures |= run_errors
    refused = f"{RefusedError.__name__}: "  # a worker sends its errors as text
    return Results(
        {label: [done[label, seed].record for seed in seeds if (label, seed) in done] for label in variants},
        {run: error.removeprefix(refused) for run, error in failures.items()},
        {run: stored.path for run, stored in done.items()},
        {
            label: error.removeprefix(refused)
            for (label, _), error in failures.items()
            if error.startswith(refused)
        },
    )


def _send(
    makers: Mapping[Key, Callable[[], Job]], folder: Path, pool: Cores | Cluster, title: str
) -> tuple[dict[Key, _Stored], dict[Key, str]]:
    """A record or an error for each key."""
    names: dict[Key, str] = {}
    jobs: dict[str, bytes] = {}  # by name, since two variants may be the same
    unsent: dict[Key, str] = {}
    for key, make in makers.items():
        try:
            job = make()
            name = job.file_name
            jobs[name], names[key] = cloudpickle.dumps(job), name
        except Exception as error:  # pickling runs the user's code
            unsent[key] = f"it cannot be sent to a worker: {error}"
    done, errors = _complete(jobs, folder, pool, title)
    return (
        {key: done[name] for key, name in names.items() if name in done},
        unsent | {key: errors[name] for key, name in names.items() if name in errors},
    )


def _complete(
    jobs: Mapping[str, bytes], folder: Path, pool: Cores | Cluster, title: str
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
        pool.run(missing), title, len(jobs), initial=len(done), unit="run", disable=not missing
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
