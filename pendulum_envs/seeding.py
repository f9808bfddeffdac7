"""Ties an env's random stream to Gymnasium's `np_random`, so that restoring the generator replays a reset.

A seed gives a stream, which counts up at each reset; that is what lets a batch start episodes in compiled
code. So that the generator knows the count, it is kept in the increment of the generator's PCG64, which
selects one of its sequences and is saved and restored with it.
"""

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from pendulum_envs.checks import check_count
from pendulum_envs.engine.noise import STREAM_BITS, streams_of

MAX_SEED = 2**64 - 1
_MARK = 0x9E3779B97F4A7C15  # in the high half of an increment that holds a stream


def checked_seeds(seeds: Sequence[Any]) -> np.ndarray:
    for seed in seeds:
        check_count("seed", seed, low=0, high=MAX_SEED)
    return np.array(seeds, np.uint64)


def _streams_from(seed: int, count: int) -> np.ndarray:
    """Of `seed`, `seed + 1`, ..."""
    streams = np.empty(count)
    streams_of(checked_seeds([seed]) + np.arange(count, dtype=np.uint64), streams)
    return streams


def unused_seed(generator: np.random.Generator) -> int | None:
    """The seed of a generator that is as `default_rng(seed)` made it."""
    bits = generator.bit_generator
    seed = getattr(bits.seed_seq, "entropy", None)
    is_seed = type(bits) is np.random.PCG64 and isinstance(seed, int) and seed <= MAX_SEED
    return seed if is_seed and np.random.PCG64(seed).state == bits.state else None


def _keep(bits: np.random.BitGenerator, state: Any, stream: int) -> None:
    state["state"]["inc"] = _MARK << 64 | stream << 1 | 1
    bits.state = state


def generator_of(stream: int) -> np.random.Generator:
    _keep(bits := np.random.PCG64(stream), bits.state, stream)
    return np.random.Generator(bits)


def take_stream(generator: np.random.Generator, seed: int | None = None) -> int:
    """The one that it keeps, or that of its seed, or else a draw from it. It then stands for the next."""
    bits = generator.bit_generator
    if type(bits) is not np.random.PCG64:
        return int(generator.integers(2**STREAM_BITS))
    state = bits.state
    mark, kept = divmod(state["state"]["inc"], 2**64)
    if mark == _MARK:
        stream = kept >> 1
    elif seed is not None or (seed := unused_seed(generator)) is not None:
        stream = int(_streams_from(seed, 1)[0])
    else:
        stream = int(generator.integers(2**STREAM_BITS))
    _keep(bits, state, stream + 1)
    return stream


def streams_of_each(generators: Sequence[np.random.Generator]) -> list[int]:
    """The generators are left as they are. Envs that share one get different streams from it."""
    streams, seen = [], set()
    for generator in copy.deepcopy(list(generators)):
        shared = id(generator) in seen
        streams.append(int(generator.integers(2**STREAM_BITS)) if shared else take_stream(generator))
        seen.add(id(generator))
    return streams


def _position(generator: np.random.Generator) -> bytes:
    return pickle.dumps(generator.bit_generator.state)


class Replays:
    """The same for a batch, whose streams do not fit in one generator: it remembers them by its state."""

    def __init__(self, generator: np.random.Generator | None) -> None:
        self._streams: dict[bytes, np.ndarray] = {}
        self._left_at = b""
        if generator:
            self.follow(generator)

    def follow(self, generator: np.random.Generator) -> None:
        """The envs go on with the streams that they have, unless the generator is changed."""
        self._left_at = _position(generator)
        self._streams.pop(self._left_at, None)

    def streams(self, generator: np.random.Generator, own: np.ndarray) -> np.ndarray:
        """For a reset without a seed."""
        position, seed = _position(generator), unused_seed(generator)
        draw = int(generator.integers(2**63))
        if position not in self._streams:
            fresh = position != self._left_at
            self._streams[position] = (
                _streams_from(draw if seed is None else seed, len(own)) if fresh else own
            )
        self._left_at = _position(generator)
        return self._streams[position]
