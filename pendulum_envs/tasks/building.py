"""From a user's keyword arguments to a task, and from one task to the next when they are assigned."""

import dataclasses
import difflib
import inspect
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pendulum_envs.tasks.base import Task


def plain(value: Any) -> Any:
    """Lists and arrays as tuples of Python's own numbers, so that tasks compare and hash by value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple | range) else value


def argument_names(task: Task | type[Task]) -> list[str]:
    return [field.name for field in dataclasses.fields(task) if field.init]


def task_class_of(source: str | type[Task]) -> type[Task]:
    """`source` is the class, or its name as `"module:Class"`."""
    task_class = pkgutil.resolve_name(source) if isinstance(source, str) else source
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise TypeError(f"the task must be a subclass of Task, got {task_class!r}")
    for owner in reversed(task_class.__mro__):  # a subclass may have fields, but not the decorator
        undecorated = issubclass(owner, Task) and "__dataclass_fields__" not in vars(owner)
        if undecorated and inspect.get_annotations(owner):
            dataclasses.dataclass(owner, frozen=True, kw_only=True)  # type: ignore[call-overload]
    return task_class


def build_task(source: str | type[Task], options: Mapping[str, Any]) -> Task:
    task_class = task_class_of(source)
    known = argument_names(task_class)
    unknown = sorted(set(options) - set(known))
    if unknown:
        near_matches = difflib.get_close_matches(unknown[0], known, n=1)
        hint = f" (did you mean {near_matches[0]}?)" if near_matches else ""
        raise TypeError(
            f"unknown option {', '.join(unknown)}{hint}; "
            f"{task_class.__name__} takes {', '.join(sorted(known))}"
        )
    # A dataclass would overlook a subclass's `max_force = 5` for want of an annotation.
    defaults = {name: getattr(task_class, name) for name in known if hasattr(task_class, name)}
    given = defaults | dict(options)
    return task_class(**{name: _as_field(task_class, name, value) for name, value in given.items()})


def _as_field(task: Task | type[Task], name: str, value: Any) -> Any:
    wants_array = "ndarray" in str(task.__dataclass_fields__[name].type).lower() and value is not None
    return np.array(value) if wants_array else plain(value)


def reassigned(task: Task, name: str, value: Any) -> Task:
    return dataclasses.replace(task, **{name: _as_field(task, name, value)})


def _same(value: Any, other: Any) -> bool:
    """One number for all is the same as that number for each."""
    comparable = np.shape(value) == np.shape(other) or () in (np.shape(value), np.shape(other))
    return comparable and bool(np.all(np.array(value) == other))


def changed_from_default(task: Task, names: Iterable[str]) -> list[str]:
    return [name for name in names if not _same(getattr(task, name), getattr(type(task), name, None))]


def check_takes_effect(task: Task, names: Iterable[str]) -> None:
    """Refuse those of these arguments that the task would ignore."""
    reasons = task.ignored_arguments()
    for name in names:
        if name in reasons:
            raise ValueError(f"{name} would have no effect: {reasons[name]}")
