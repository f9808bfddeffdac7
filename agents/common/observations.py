"""The check of what a user hands to `predict` or `encode`."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def check_observation(observation: Any) -> None:
    """Refuse what would give a senseless action without an error: one observation, or many."""
    if isinstance(observation, tuple) and observation and isinstance(observation[-1], dict):
        raise ValueError("pass the observation alone, not the (observation, info) of reset()")
    for part in observation.values() if isinstance(observation, Mapping) else [observation]:
        array = np.asarray(part)
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("an observation is NaN or infinite")
