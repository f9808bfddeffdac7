"""Ties an env's random stream to Gymnasium's `np_random`, so that restoring the generator replays a reset.

A seed gives a stream, which counts up at each reset; that is what lets a batch start episodes in compiled
code. So that the generator knows the count, it is kept in the increment of the generator's PCG64, which
selects one of its sequences and is saved and restored with it.

`jumped()` keeps the increment too, but its copy must give other starts. It clears the generator's spare 32
bits, which drawing numbers does not. So a generator keeps a count only while those bits are not 0.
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
    """The streams of `seed`, `seed + 1`, ..."""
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
    """Put the generator in `state`, with `stream` kept in it."""
    state["state"]["inc"] = _MARK << 64 | stream << 1 | 1
    state["uinteger"] = state["uinteger"] or 1
    bits.state = state


def mark_as_not_jumped(bits: np.random.BitGenerator) -> None:
    """For a generator of release 0.2.0, which kept its stream whatever the spare bits were."""
    state: Any = bits.state
    if type(bits) is np.random.PCG64 and state["state"]["inc"] >> 64 == _MARK:
        _keep(bits, state, state["state"]["inc"] % 2**64 >> 1)


def generator_of(stream: int) -> np.random.Generator:
    """A generator that keeps this stream."""
    bits = np.random.PCG64(stream)
    _keep(bits, bits.state, stream)
    return np.random.Generator(bits)


def take_stream(generator: np.random.Generator, seed: int | None = None) -> int:
    """The stream for a reset: the one that the generator keeps, or that of its seed, or else a draw from it.

    From then on the generator keeps the next stream.
    """
    bits = generator.bit_generator
    if type(bits) is not np.random.PCG64:
        return int(generator.integers(2**STREAM_BITS))
    state = bits.state
    mark, kept = divmod(state["state"]["inc"], 2**64)
    if mark == _MARK and state["uinteger"]:
        stream = kept >> 1
    else:
        seed = unused_seed(generator) if seed is None else seed
        stream = int(generator.integers(2**STREAM_BITS) if seed is None else _streams_from(seed, 1)[0])
    _keep(bits, state, stream + 1)
    return stream


def streams_of_each(generators: Sequence[np.random.Generator]) -> list[int]:
    """The generators are left as they are. Envs that share one get different streams from it."""
    streams = []
    seen = set()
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

    def streams(self, generator: np.random.Generator, present: np.ndarray) -> np.ndarray:
        """The streams for a reset without a seed, given those that the envs have at present."""
        position = _position(generator)
        seed = unused_seed(generator)
        draw = int(generator.integers(2**63))
        if position not in self._streams:
            if position == self._left_at:
                self._streams[position] = present
            else:
                self._streams[position] = _streams_from(draw if seed is None else seed, len(present))
        self._left_at = _position(generator)
        return self._streams[position]
