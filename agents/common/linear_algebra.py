"""The two vector operations that the compiled networks are made of."""

import functools

import numpy as np

from pendulum_envs.compiled import kernel


# A sum vectorises only if it may be reordered. The order is fixed when compiled, so results repeat.
@functools.partial(kernel, fastmath={"reassoc", "contract"})
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The dot product. `right` must be at least as long as `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def add_scaled(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """Add `factor` times `source` to `target`. `source` must be at least as long as `target`."""
    for i in range(len(target)):
        target[i] += factor * source[i]
