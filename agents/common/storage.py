"""Writing files so that a crash or a full disk keeps the old ones, and the version of what we store."""

import contextlib
import io
import logging
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

FORMAT_VERSION = 1  # of models, replay buffers, run folders and study records


def check_format_version(version: object, what: object) -> None:
    """Refuse what a newer release stored. `what` names it in the error."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{what} has format version {version}, but this pendulum-rl reads {FORMAT_VERSION}; upgrade it"
        )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[io.BufferedRandom]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    path = path.expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def if_writable(path: Path) -> Iterator[None]:
    """For a file that matters less than the work in hand: a table that is open elsewhere stops nothing."""
    try:
        yield
    except OSError as error:
        logging.getLogger(__name__).warning("%s is out of date, since it cannot be written: %s", path, error)


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Say that a file is damaged, whichever of many errors its parser raises."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"{path} is damaged or incomplete ({type(error).__name__}: {error})") from error
