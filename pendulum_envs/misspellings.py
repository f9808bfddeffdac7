"""Tells a misspelt constant from an attribute that a wrapper or a library wants to put on an env."""

import difflib
import functools
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

# What the same constant is called in Gymnasium's pendulums and in our other tasks.
_OTHER_NAMES = {
    "cart_mass": ("masscart",),
    "dt": ("tau",),
    "gravity": ("g",),
    "link_coms": ("pole_com",),
    "link_inertias": ("pole_inertia",),
    "link_lengths": ("pole_length", "length", "l"),
    "link_masses": ("pole_mass", "mass", "m"),
    "max_force": ("force_mag",),
    "pole_com": ("link_coms",),
    "pole_inertia": ("link_inertias",),
    "pole_length": ("link_lengths", "length", "l"),
    "pole_mass": ("link_masses", "mass", "m"),
    "track_limit": ("x_threshold",),
}


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


@functools.lru_cache(maxsize=4096)  # libraries set the same few attributes on every env
def _mistakes(name: str, correct: str) -> int:
    """How many letters are wrong, missing or extra. Letters or words in another order count as none."""
    if sorted(name) == sorted(correct):
        return 0
    edits = difflib.SequenceMatcher(None, name, correct).get_opcodes()
    return sum(
        max(end - start, other_end - other_start)
        for kind, start, end, other_start, other_end in edits
        if kind != "equal"
    )


def _mistakes_allowed(correct: str) -> int:
    if len(correct) < 5:
        return 0
    return 1 if len(correct) < 7 else 2


def _kind(value: Any) -> type:
    """Numbers of all kinds, and None for an automatic one, are one kind."""
    if value is None or isinstance(value, Real | list | tuple | np.ndarray):
        return Real
    return Mapping if isinstance(value, Mapping) else type(value)


def near_match(name: str, value: Any, arguments: Mapping[str, Any]) -> str | None:
    """The one of `arguments` that `name` is close to, and that holds the same kind of value, if any."""
    matches = []
    for argument, present_value in arguments.items():
        if _kind(value) is not _kind(present_value):
            continue
        for spelling in map(_letters, (argument, *_OTHER_NAMES.get(argument, ()))):
            mistakes = _mistakes(_letters(name), spelling)
            if mistakes <= _mistakes_allowed(spelling):
                matches.append((mistakes, argument))
    return min(matches)[1] if matches else None
