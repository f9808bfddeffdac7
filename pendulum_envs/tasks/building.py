"""From a user's keyword arguments to a task, and from one task to the next when they are assigned."""

import dataclasses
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


def build_task(source: str | type[Task], options: Mapping[str, Any]) -> Task:
    """`source` is the class, or its name as `"module:Class"`."""
    task_class = pkgutil.resolve_name(source) if isinstance(source, str) else source
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise TypeError(f"the task must be a subclass of Task, got {task_class!r}")
    known = argument_names(task_class)
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(
            f"unknown option {', '.join(unknown)}; {task_class.__name__} takes {', '.join(sorted(known))}"
        )
    # A dataclass would overlook a subclass's `max_force = 5` for want of an annotation.
    defaults = {name: getattr(task_class, name) for name in known if hasattr(task_class, name)}
    return task_class(**{name: plain(value) for name, value in (defaults | dict(options)).items()})


def changed_from_default(task: Task, names: Iterable[str]) -> list[str]:
    defaults = {name: getattr(type(task), name, None) for name in names}
    return [name for name, default in defaults.items() if np.any(np.array(getattr(task, name)) != default)]


def check_takes_effect(task: Task, names: Iterable[str]) -> None:
    """Refuse those of these arguments that the task would ignore."""
    reasons = task.idle()
    for name in names:
        if name in reasons:
            raise ValueError(f"{name} would have no effect: {reasons[name]}")
