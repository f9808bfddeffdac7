"""An algorithm's settings are the arguments of its constructor."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

_NO_SETTINGS = ("self", "policy", "env", "_init_setup_model")


@functools.cache
def settings_of(algorithm: type) -> Mapping[str, Any]:
    """The constructor's arguments with their defaults, and its parents' as far as `**kwargs` reaches."""
    defaults: dict[str, Any] = {}
    for owner in algorithm.__mro__:
        parameters = inspect.signature(owner.__init__).parameters.values()  # type: ignore[misc]
        named = {p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        defaults = named | defaults
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            break
    return {name: default for name, default in defaults.items() if name not in _NO_SETTINGS}


def same_setting(left: Any, right: Any) -> bool:
    """Whether two values are equal, though a model file has turned tuples into lists."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_setting(left[key], right[key]) for key in left)
    are_sequences = [isinstance(value, list | tuple | np.ndarray) for value in (left, right)]
    if any(are_sequences):
        return all(are_sequences) and len(left) == len(right) and all(map(same_setting, left, right))
    return bool(left == right)
