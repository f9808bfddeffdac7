"""The files of a run folder, its lock, and how one run takes the place of another."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from agents.common.storage import if_writable

SETTINGS = "run.json"
RECIPE = "recipe.pkl"
MODEL = "model.zip"
BEST_MODEL = "best_model.zip"
EPISODES = "episodes.csv"
EVALUATIONS = "evaluations.csv"
CURVE = "learning_curve.png"
_REPORTS = (EPISODES, EVALUATIONS, CURVE, "learning_curve.pdf")  # these can be made again from the model
_LOCK = "train.lock"
_UNFINISHED = "unfinished-"  # with a number: the folder of a run that is to replace this one
_SUCCESSOR = ".successor"  # what that folder is renamed to, once its run has finished
_ABANDONED = "abandoned-"  # or, with a number, once another has


def run_files_in(folder: Path) -> set[str]:
    """The names of those that are there."""
    return {name for name in (SETTINGS, RECIPE, MODEL, BEST_MODEL, *_REPORTS) if (folder / name).exists()}


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only one to write in a run folder. The system frees the lock of a process that is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder.resolve() / _LOCK, is_singleton=True).acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(
            f"{folder} is locked: another training is running in it; stop that one, or pass another --out"
        ) from None
    with held:
        yield


def _numbered(folder: Path, prefix: str) -> list[Path]:
    """The folders whose name is `prefix` and a number, in the order of their numbers."""
    endings = (path.name.removeprefix(prefix) for path in folder.glob(f"{prefix}*"))
    numbers = sorted(int(ending) for ending in endings if ending.isdecimal())
    return [folder / f"{prefix}{number}" for number in numbers]


def _next_numbered(folder: Path, prefix: str) -> Path:
    numbers = [int(path.name.removeprefix(prefix)) for path in _numbered(folder, prefix)]
    return folder / f"{prefix}{max(numbers, default=0) + 1}"


def new_replacement(folder: Path) -> Path:
    """Where a run that overwrites the one in `folder` trains. Earlier tries are left as they are."""
    return _next_numbered(folder, _UNFINISHED)


def last_replacement(folder: Path) -> Path | None:
    """The latest of those, if there is one."""
    tries = _numbered(folder, _UNFINISHED)
    return tries[-1] if tries else None


def replace_run(folder: Path, replacement: Path) -> None:
    """Put a finished run in the place of the one in `folder`. The renaming decides it, in one step."""
    for earlier_try in _numbered(folder, _UNFINISHED):
        if earlier_try != replacement:  # it was to replace the old run, and must never replace this one
            earlier_try.rename(_next_numbered(folder, _ABANDONED))
    shutil.rmtree(folder / _SUCCESSOR, ignore_errors=True)
    replacement.rename(folder / _SUCCESSOR)
    finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    """Move a successor's files up, if there is one. After a kill, this carries on where it was."""
    successor = folder / _SUCCESSOR
    if not (successor / MODEL).exists():  # it moves last
        return
    with locked(folder):
        if (successor / SETTINGS).exists():  # it moves first, so all that is here is the old run's
            (folder / BEST_MODEL).unlink(missing_ok=True)
            for name in _REPORTS:
                with if_writable(folder / name):
                    (folder / name).unlink(missing_ok=True)
        for name in (SETTINGS, RECIPE, BEST_MODEL):
            if (successor / name).exists():
                (successor / name).replace(folder / name)
        for name in _REPORTS:
            if (successor / name).exists():
                with if_writable(folder / name):
                    (successor / name).replace(folder / name)
        (successor / MODEL).replace(folder / MODEL)
        shutil.rmtree(successor)
