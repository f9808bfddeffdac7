"""What counts as a swing-up, in terms that hold for any constants."""

import math

import numpy as np

HOLD_COSINE = 0.95
HOLD_SECONDS = 3.0
RECOVERY_SECONDS = 15.0  # the length of an episode that starts anywhere
ANYWHERE_SPIN = 3.0  # rad/s
ANYWHERE_BASE = 1.0  # m and m/s for a cart, rad and rad/s for an arm
SOLVED_SHARE = 0.9
HANGING_ENERGY = 0.25  # of the upright's: a start with more is not a swing-up from hanging


def ending(values: np.ndarray, seconds_a_row: float, seconds: float = HOLD_SECONDS) -> np.ndarray:
    """The rows of an episode's last `seconds`."""
    return values[-math.ceil(seconds / seconds_a_row - 1e-9) :]


def mostly(successes: np.ndarray) -> bool:
    """Whether enough of the episodes succeeded."""
    return bool(successes.mean() >= SOLVED_SHARE)
