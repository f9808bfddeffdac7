"""Checks of settings. Each raises an error that names the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> None:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be finite and from {low:g} to {high:g}, got {value}")


def check_positive(name: str, value: Any) -> None:
    """A finite number above 0."""
    check_number(name, value)
    if value <= 0:
        raise ValueError(f"{name} must be positive, got {value}")


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> None:
    """A whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not low <= int(value) <= high:
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be {allowed}, got {value}")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """One of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}")


def check_size(name: str, value: Any, low: int, high: int) -> None:
    """A picture's width and height."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} must be a width and a height, got {value!r}")
    for side in value:
        check_count(f"each side of {name}", side, low, high)
