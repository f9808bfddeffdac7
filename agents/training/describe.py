"""Settings as plain JSON: for people to read, and to tell one run's settings from another's."""

import dataclasses
import functools
import hashlib
import inspect
import json
import platform
import sys
from collections.abc import Mapping
from importlib.metadata import version
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from agents.recipe import Recipe

_PACKAGES = ("pendulum-rl", "gymnasium", "stable-baselines3", "torch", "numpy", "numba")
_VERSIONED = {"agents", "pendulum_envs", "gymnasium", "stable_baselines3", "sb3_contrib", "torch", "numpy"}
_BOOKKEEPING = ("__", "_abc_")  # what Python itself puts in a class


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def fingerprint(description: Any) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def describe_recipe(recipe: Recipe) -> dict[str, Any]:
    """With the algorithm's defaults filled in, since those may change."""
    fields = {item.name: getattr(recipe, item.name) for item in dataclasses.fields(recipe) if item.compare}
    return describe(fields | {"settings": recipe.defaults() | dict(recipe.settings)})


def describe(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A user's own function or class is described by its code too: an edit makes it another setting."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in within:
        return "..."
    inner = functools.partial(describe, within=(*within, id(value)))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): inner(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple | set | frozenset):
        return [
            inner(item) for item in (value if isinstance(value, list | tuple) else sorted(value, key=repr))
        ]
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, MethodType | staticmethod | classmethod):
        return inner([value.__func__, getattr(value, "__self__", None)])
    if isinstance(value, property):
        return inner(value.fget)
    if isinstance(value, CodeType):
        return inner([value.co_code.hex(), value.co_consts, value.co_names])
    if isinstance(value, type | FunctionType):
        name, package = f"{value.__module__}:{value.__qualname__}", value.__module__.partition(".")[0]
        if (package in _VERSIONED or package in sys.stdlib_module_names) and "<" not in name:
            return name
        return f"{name}#{fingerprint(inner(_contents(value)))[:12]}"
    if inspect.ismodule(value) or not hasattr(value, "__dict__"):
        return getattr(value, "__name__", None) or repr(value)
    return {"class": inner(type(value)), **inner(vars(value))}


def _contents(value: type | FunctionType) -> Any:
    if isinstance(value, type):
        own = {name: member for name, member in vars(value).items() if not name.startswith(_BOOKKEEPING)}
        return [
            value.__bases__,
            own | {name: m for name, m in vars(value).items() if isinstance(m, FunctionType)},
        ]
    used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]


def _names(code: CodeType) -> set[str]:
    """Those of its inner functions too."""
    return set(code.co_names).union(
        *(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )
