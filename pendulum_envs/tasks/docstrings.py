"""A task's arguments as its docstrings explain them, in `:param name:` fields."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Mapping
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

_PARAM = re.compile(r"^:param (\w+):(.*(?:\n +.*)*)", re.MULTILINE)  # with its indented further lines


def _own_docstring(owner: type) -> str:
    return inspect.cleandoc(vars(owner).get("__doc__") or "")


def explanations(task_class: type) -> dict[str, str]:
    """What each argument means. The class's own come first, and replace those of its base classes."""
    found: dict[str, str] = {}
    for owner in task_class.__mro__:
        for name, text in _PARAM.findall(_own_docstring(owner)):
            found.setdefault(name, " ".join(text.split()))
    return found


def introduction(owner: type) -> str:
    """The docstring of a class, without its arguments."""
    return _PARAM.sub("", _own_docstring(owner)).strip()


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def explains_inherited_arguments(task_class: Class) -> Class:
    """Add the arguments of its base classes to a task's docstring, so that `help` shows them all."""
    fields = [_wrapped(f":param {name}: {text}") for name, text in explanations(task_class).items()]
    task_class.__doc__ = "\n".join([introduction(task_class), "", *fields])
    return task_class


def list_of_arguments(task_class: type, defaults: Mapping[str, Any]) -> str:
    """A paragraph for each argument, with its default and its meaning. `defaults` replace the class's."""
    fields = {field.name: field for field in dataclasses.fields(task_class) if field.init}
    meanings = explanations(task_class)
    unexplained = [name for name in fields if name not in meanings]  # a user's own, most likely
    paragraphs = []
    for name in unexplained + [name for name in meanings if name in fields]:
        default = defaults.get(name, getattr(task_class, name, dataclasses.MISSING))
        heading = name if default is dataclasses.MISSING else f"{name}={default!r}"
        paragraphs.append(_wrapped(f"{heading}: {meanings[name]}" if name in meanings else heading))
    return "\n".join(paragraphs)
