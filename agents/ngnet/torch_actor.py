"""The actor's equations in torch, so that it can be traced, exported and differentiated.

`acting.py` has them as kernels, which are far faster on one observation. Both read the same NumPy arrays.
"""

import math

import numpy as np
import torch as th
from numpy.typing import ArrayLike

from agents.ngnet.acting import Actor
from agents.ngnet.basis import CLAMP, GRID_CUTOFF, PLACED_CUTOFF, Basis
from agents.ngnet.inputs import Encoder


def constant(array: ArrayLike, like: th.Tensor) -> th.Tensor:
    """A copy of `array`, on the device and in the precision of `like`."""
    return th.asarray(np.array(array, np.float64)).to(like.device, like.dtype)


def act(actor: Actor, observations: th.Tensor, noise: th.Tensor | None) -> th.Tensor:
    """Equation 14, for a flat row of each observation."""
    inputs = _scale(actor, observations)
    if len(actor.encoder.first):
        inputs = _encode(actor.encoder, inputs)
    drives = _outputs(actor.basis, actor.weights, inputs)
    lowest, highest = actor.bounds
    share = th.sigmoid(drives if noise is None else drives + noise)
    actions = constant(lowest, share) + constant(highest - lowest, share) * share
    return th.minimum(actions, constant(highest, share))  # the sum may round upwards


def _scale(actor: Actor, observations: th.Tensor) -> th.Tensor:
    """To [-1, 1]. What is subtracted comes in two parts, so that float32 loses nothing far from 0."""
    low, high = actor.ranges[actor.used].T
    values = observations[:, th.asarray(np.array(actor.used, np.int64))]
    for part in _coarse_and_fine((low + high) / 2):
        values = values - constant(part, values)
    wraps = actor.encoder.trig if len(actor.encoder.first) else actor.basis.periodic
    if wraps.any():
        turns = th.round(values * constant(wraps / (high - low), values))
        for part in _coarse_and_fine(high - low):
            values = values - turns * constant(part, values)
    return values * constant(2 / (high - low), values)


def _coarse_and_fine(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split numbers into 12 bits, whose multiples are exact, and the rest (as Cody and Waite do)."""
    fractions, exponents = np.frexp(numbers)
    coarse = np.ldexp(np.round(fractions * 2**12), exponents - 12)
    return coarse, numbers - coarse


def _encode(encoder: Encoder, scaled: th.Tensor) -> th.Tensor:
    """The code of each row, as `inputs.encode` has it."""
    parts = []
    for place, trig in enumerate(encoder.trig):
        value = scaled[:, place : place + 1]
        if trig:
            parts += [th.cos(math.pi * value), th.sin(math.pi * value)]
        else:
            parts.append(value.clamp(-CLAMP, CLAMP))
    values = th.cat(parts, dim=1)
    for layer in (encoder.first, encoder.second):
        values = values @ constant(layer[:-1], values) + constant(layer[-1], values)
        values = values / th.sqrt(1 + values * values)
    return values


def _outputs(basis: Basis, weights: np.ndarray, inputs: th.Tensor) -> th.Tensor:
    """Equation 11. On a grid: the sum over the first half of the axes at once, then over each of the rest."""
    n_outputs = len(weights)
    by_unit = weights.reshape(n_outputs, -1).T
    if not len(basis.counts):
        squares = [_offsets(basis, inputs, axis, centres) ** 2 for axis, centres in enumerate(basis.centres)]
        exponents = sum(squares[1:], squares[0]) * (0.5 / (basis.width * basis.spacing) ** 2)
        return _normalise(exponents, PLACED_CUTOFF) @ constant(by_unit, inputs)
    factors = [_grid_factor(basis, inputs, axis) for axis in range(len(basis.counts))]
    split = max(len(factors) // 2, 1)
    rows = factors[0]
    for factor in factors[1:split]:
        rows = (rows[:, :, None] * factor[:, None, :]).flatten(1)
    sums = rows @ constant(by_unit.reshape(basis.counts[:split].prod(), -1), inputs)
    for count, factor in zip(basis.counts[split:].tolist(), factors[split:], strict=True):
        sums = (factor[:, :, None] * sums.unflatten(1, (count, -1))).sum(dim=1)
    return sums


def _grid_factor(basis: Basis, inputs: th.Tensor, axis: int) -> th.Tensor:
    """The normalised units of one axis of a grid."""
    count = int(basis.counts[axis])
    periodic = basis.periodic[axis]
    spacing = 2 / count if periodic else 2 / max(count - 1, 1)
    lowest = -(count // 2) * spacing if periodic else -1.0
    offsets = _offsets(basis, inputs, axis, lowest + spacing * np.arange(count))
    return _normalise(offsets**2 * (0.5 / (basis.width * spacing) ** 2), GRID_CUTOFF)


def _offsets(basis: Basis, inputs: th.Tensor, axis: int, centres: np.ndarray) -> th.Tensor:
    """Along one axis, from each of the centres."""
    values = inputs[:, axis : axis + 1]
    if not basis.periodic[axis]:
        return values.clamp(-CLAMP, CLAMP) - constant(centres, values)
    offsets = values - constant(centres, values)
    return offsets - 2 * th.round(offsets / 2)


def _normalise(exponents: th.Tensor, cutoff: float) -> th.Tensor:
    """Equations 8 and 9."""
    excess = exponents - exponents.amin(dim=1, keepdim=True)
    gaussians = th.exp(-excess.clamp(max=cutoff)) * (excess < cutoff)
    return gaussians / gaussians.sum(dim=1, keepdim=True)
