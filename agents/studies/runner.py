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
from pendulum_envs.checks import check_count, check_number, check_positive

Key = TypeVar("Key")

_REFUSED = f"{RefusedError.__name__}: "  # how such an error starts, since a worker sends it as text


@dataclass
class Results:
    """What the runs of a study gave.

    :param records: each variant's, by label, in the order of the seeds. Those of diverged runs are among them
    :param failures: the errors of runs that gave no record, by label and seed. They are tried again next time
    :param files: where each record is, by label and seed
    :param refusals: why a variant could not even be built, by label
    """

    records: dict[str, list[Record]]
    failures: dict[tuple[str, int], str]
    files: dict[tuple[str, int], Path]
    refusals: dict[str, str] = field(default_factory=dict)

    def finished(self) -> Records:
        """The records of the variants that have any."""
        return {label: runs for label, runs in self.records.items() if runs}


class _Stored(NamedTuple):
    path: Path
    record: Record


def grid(
    recipe: str | Recipe, choices: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any] | None = None
) -> dict[str, Recipe]:
    """The variants for a `Study`: a recipe for every combination of the choices, labelled by its values.

    :param recipe: one of our recipes' names, or a `Recipe`
    :param choices: a list of values for each override, as `{"gamma": [0.9, 0.99]}`. The names are those that
        `Recipe.replace` takes
    :param fixed: overrides that all the variants get
    """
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
        if not label:
            label = recipe if isinstance(recipe, str) else "recipe"
        if label in variants:  # as two lambdas have the same name
            label += f" #{len(variants) + 1}"
        variants[label] = get_recipe(recipe, **fixed, **overrides)
    return variants


def run_variants(
    variants: Mapping[str, Recipe],
    seeds: Iterable[int],
    folder: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    probe: Probe | None = None,
    seconds: float | None = None,
    stop_at_return: float | None = None,
) -> Results:
    """Run each variant on each seed, unless `folder` has a record that the same code made.

    The other arguments are those of `Study` and its `run`.
    """
    seeds = list(dict.fromkeys(seeds))
    _check_seeds(seeds)
    if seconds is not None:
        check_positive("seconds", seconds)
    if stop_at_return is not None:
        check_number("stop_at_return", stop_at_return)
    if workers is not None:
        check_count("workers", workers)
        if scheduler:
            raise ValueError("pass workers or scheduler, not both: a cluster has its own workers")
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    importlib.invalidate_caches()  # the user may just have written a module

    with contextlib.closing(Cluster(scheduler) if scheduler else Cores(workers)) as pool:
        ready = variants
        pilot_errors: dict[str, str] = {}
        if seconds is not None:
            ready, pilot_errors = _fit_to_seconds(variants, seconds, folder, pool)
        job_makers = {
            (label, seed): partial(Job, recipe, int(seed), probe, stop_at_return)
            for seed in seeds
            for label, recipe in ready.items()
        }
        done, run_errors = _run_jobs(job_makers, folder, pool, "runs")

    errors = {(label, seed): error for label, error in pilot_errors.items() for seed in seeds} | run_errors
    results = Results(records={}, failures={}, files={run: stored.path for run, stored in done.items()})
    for label in variants:
        results.records[label] = [done[label, seed].record for seed in seeds if (label, seed) in done]
    for (label, seed), error in errors.items():
        results.failures[label, seed] = error.removeprefix(_REFUSED)
        if error.startswith(_REFUSED):
            results.refusals[label] = error.removeprefix(_REFUSED)
    return results


def _check_seeds(seeds: list[int]) -> None:
    check_count("the number of seeds", len(seeds))
    for seed in seeds:
        check_count("seed", seed, low=0, high=2**32 - 1)


def _fit_to_seconds(
    variants: Mapping[str, Recipe], seconds: float, folder: Path, pool: Cores | Cluster
) -> tuple[Mapping[str, Recipe], dict[str, str]]:
    """Each variant with the steps that its `Pilot` takes in that CPU time, or the pilot's error."""
    job_makers = {label: partial(Pilot, recipe, seconds) for label, recipe in variants.items()}
    pilots, errors = _run_jobs(job_makers, folder, pool, "pilots")
    fitted = {
        label: variants[label].replace(total_timesteps=int(pilot.record.arrays["steps"]))
        for label, pilot in pilots.items()
    }
    return fitted, errors


def _run_jobs(
    job_makers: Mapping[Key, Callable[[], Job]], folder: Path, pool: Cores | Cluster, title: str
) -> tuple[dict[Key, _Stored], dict[Key, str]]:
    """A record or an error for each key."""
    file_names: dict[Key, str] = {}
    pickled_jobs: dict[str, bytes] = {}  # by file name, since two variants may be the same
    errors: dict[Key, str] = {}
    for key, make_job in job_makers.items():
        try:
            job = make_job()
            file_name = job.file_name
            pickled_jobs[file_name] = cloudpickle.dumps(job)
            file_names[key] = file_name
        except Exception as error:  # pickling runs the user's code
            errors[key] = f"it cannot be sent to a worker: {error}"

    outcomes = _load_or_run(pickled_jobs, folder, pool, title)
    done: dict[Key, _Stored] = {}
    for key, file_name in file_names.items():
        outcome = outcomes[file_name]
        if isinstance(outcome, str):
            errors[key] = outcome
        else:
            done[key] = outcome
    return done, errors


def _load_or_run(
    pickled_jobs: Mapping[str, bytes], folder: Path, pool: Cores | Cluster, title: str
) -> dict[str, _Stored | str]:
    """A record or an error for each file name."""
    outcomes: dict[str, _Stored | str] = {}
    to_run = {}
    for file_name, job in pickled_jobs.items():
        stored = _current_record(folder / file_name, pool)
        if stored is None:
            to_run[file_name] = job
        else:
            outcomes[file_name] = stored
    progress = tqdm(
        pool.run(to_run), title, len(pickled_jobs), initial=len(outcomes), unit="run", disable=not to_run
    )
    for file_name, reply in progress:
        if isinstance(reply, str):
            outcomes[file_name] = reply
        else:
            outcomes[file_name] = _keep(Record.from_bytes(reply), folder / file_name, pool)
    return outcomes


def _current_record(path: Path, pool: Cores | Cluster) -> _Stored | None:
    """Of the records at `path` and numbered beside it, one that today's code made."""
    for candidate in sorted(path.parent.glob(f"{path.stem}.*npz")):
        record = Record.load(candidate)
        if not pool.other_code(record) and pool.has_current(record):
            return _Stored(candidate, record)
    return None


def _keep(record: Record, path: Path, pool: Cores | Cluster) -> _Stored | str:
    """Save a new record. It is an error if other code than this machine's made it."""
    path = _unused_path(path)
    record.save(path)
    differing = pool.other_code(record)
    if differing:
        return f"the worker's code is not this machine's; update its {', '.join(differing)}"
    return _Stored(path, record)


def _unused_path(path: Path) -> Path:
    """Records that other code made are kept, and are good again if that code comes back."""
    candidate = path
    number = 1
    while candidate.exists():
        number += 1
        candidate = path.with_suffix(f".{number}.npz")
    return candidate
