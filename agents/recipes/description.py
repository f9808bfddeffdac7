"""Settings as plain JSON: for people to read, and to tell one run's settings from another's."""

import dataclasses
import hashlib
import io
import platform
import sys
from collections.abc import Mapping
from importlib.metadata import version
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np
import torch as th
from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_ID as RANDOM_CLASS_IDS

from agents.recipes.recipe import Recipe

_PACKAGES = ("pendulum-rl", "gymnasium", "stable-baselines3", "torch", "numpy", "numba")
_PLAIN = bool | int | float | str | None
# What Python and cloudpickle note beside a function or a class. It has no bearing on what they do.
_NOTES = {"__file__", "__firstlineno__", "__doc__", "__slotnames__", "_cloudpickle_submodules"}


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


class _RepeatablePickler(cloudpickle.Pickler):
    """Leaves out whatever differs between two processes that run the same program."""

    def persistent_id(self, value: Any) -> Any:
        """What to write in the place of `value`, or None to write it as it is."""
        if type(value) is str:
            return "a class" if value in RANDOM_CLASS_IDS else sys.intern(value)
        if type(value) is dict and not _NOTES.isdisjoint(value):
            return {key: item for key, item in value.items() if key not in _NOTES}
        if type(value) in (set, frozenset):
            return ("a set", sorted(value, key=repr))
        if isinstance(value, CodeType):  # a notebook's cell has another file name every time
            return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if isinstance(value, th.Tensor):  # its own pickle holds a memory address
            return (str(value.dtype), value.tolist())
        return None


def fingerprint(value: Any) -> str:
    """A hash of what a worker would be sent.

    For a lambda, or a class in a script or a notebook, that is its code and all that the code refers to.
    What the worker can import goes by name alone; `studies/provenance.py` follows its source.
    """
    file = io.BytesIO()
    _RepeatablePickler(file).dump(value)
    return hashlib.sha256(file.getvalue()).hexdigest()


def describe_recipe(recipe: Recipe) -> dict[str, Any]:
    """With the algorithm's defaults filled in, since those may change."""
    fields = {item.name: getattr(recipe, item.name) for item in dataclasses.fields(recipe) if item.compare}
    return describe(fields | {"settings": recipe.defaults() | dict(recipe.settings)})


def describe(value: Any) -> Any:
    """What JSON cannot hold is given as its name and its fingerprint."""
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist())
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Mapping):
        return {str(key): describe(value[key]) for key in sorted(value, key=str)}
    if type(value) in (list, tuple):  # a subclass may have code
        return [describe(item) for item in value]
    if isinstance(value, type | FunctionType):
        name = f"{value.__module__}:{value.__qualname__}"
        return name if _importable(value) else f"{name}#{fingerprint(value)[:12]}"
    shown = {name: item for name, item in getattr(value, "__dict__", {}).items() if isinstance(item, _PLAIN)}
    return describe(shown) | {"class": describe(type(value)), "fingerprint": fingerprint(value)[:12]}


def _importable(value: type | FunctionType) -> bool:
    module = sys.modules.get(value.__module__)
    return value.__module__ != "__main__" and getattr(module, value.__qualname__, None) is value
