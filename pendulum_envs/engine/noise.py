"""Random numbers that depend only on an env's stream, the time in its episode and what they are for.

So an env draws the same numbers alone and in any batch, and one option's draws do not move another's.
"""

import math

import numpy as np

from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.layout import STREAM

STREAM_BITS = 52  # so that a float64 counts on from it exactly
# Where each use's numbers begin, among the 2^16 of one step.
FOR_STATE = 0
FOR_OBSERVATION = 0x4000
FOR_PUSHES = 0x8000
FOR_CONSTANTS = 0xC000


@kernel
def _scramble(counter: np.uint64) -> np.uint64:
    """SplitMix64's output for one position of its sequence."""
    bits = (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _bits(stream: float, step: float, index: int) -> np.uint64:
    return _scramble(_scramble(np.uint64(stream)) + (np.uint64(step) << np.uint64(16)) + np.uint64(index))


@kernel
def uniform(stream: float, step: float, index: int) -> float:
    """In [0, 1)."""
    return float(_bits(stream, step, index) >> np.uint64(11)) / 2.0**53


@kernel
def normal(stream: float, step: float, index: int) -> float:
    """By the Box-Muller method."""
    bits = _bits(stream, step, index)
    radius = math.sqrt(-2 * math.log((float(bits >> np.uint64(32)) + 0.5) / 2.0**32))
    return radius * math.cos(2 * math.pi * float(bits & np.uint64(2**32 - 1)) / 2.0**32)


@kernel
def fill_normal(block: np.ndarray, lane: int, step: float, use: int, rows: np.ndarray) -> None:
    """Give one lane of each of `rows` a standard normal number."""
    for row in range(len(rows)):
        rows[row, lane] = normal(block[STREAM, lane], step, use + row)


@kernel
def streams_of(seeds: np.ndarray, streams: np.ndarray) -> None:
    """Fill `streams` with the stream of each seed."""
    for i in range(len(seeds)):
        streams[i] = _scramble(seeds[i]) >> np.uint64(64 - STREAM_BITS)
