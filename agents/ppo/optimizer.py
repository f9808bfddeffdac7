"""Muon for the weights of the hidden layers, and Adam for the heads and the biases.

Muon (Jordan et al., 2024) steps along the momentum with all its singular values set near 1, so that the rare
directions of a gradient are learned as fast as the common ones.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from agents.ppo.network import Network, refresh, weights_of
from agents.ppo.products import matrix, pair_rows, product_plus, round_into
from pendulum_envs.compiled import aligned_zeros, kernel

# Adam's
BETA_1 = 0.9
BETA_2 = 0.99
EPSILON = 1e-8

# Muon's
MOMENTUM = 0.95
ADAM_SIZE = 0.2  # the typical size of Adam's step; Muon's is scaled to it, so that one rate serves both
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 4
HEAD_RATE = 0.5  # beside Muon, as a share of the rate: a head's step goes straight into the actions

# The moments of a dead unit would decay into subnormal numbers, which are very slow. Less than this is 0.
_SMALLEST_MOMENT = np.float32(1e-30)


class Scratch(NamedTuple):
    """One thread's working memory. Each has room for any hidden layer's weights, or for their square."""

    direction: np.ndarray  # float32
    square: np.ndarray  # float32
    zeros: np.ndarray  # float32
    current: np.ndarray
    rounded: np.ndarray
    words: np.ndarray


def make_scratch(network: Network) -> Scratch:
    hidden = network.layers[network.layers["is_head"] == 0]
    sizes = np.maximum(hidden["inputs"], hidden["outputs"]) * hidden["outputs"]
    shape = (sizes.max(initial=0),)
    return Scratch(
        direction=aligned_zeros(shape, np.float32),
        square=aligned_zeros(shape, np.float32),
        zeros=aligned_zeros(shape, np.float32),
        current=aligned_zeros(shape, network.rounded.dtype),
        rounded=aligned_zeros(shape, network.rounded.dtype),
        words=aligned_zeros(shape, network.weights.dtype),
    )


@functools.partial(kernel, fastmath={"reassoc"})  # or the sum cannot use vectors
def norm(values: np.ndarray) -> float:
    total = np.float32(0.0)
    for i in range(len(values)):
        total += values[i] * values[i]
    return math.sqrt(total)


@kernel
def _add_to_diagonal(square: np.ndarray, value: float) -> None:
    for i in range(len(square)):
        square[i, i] += value


@kernel
def orthogonalise(x: np.ndarray, scratch: Scratch) -> None:
    """Newton-Schulz, in place: X <- X (a + b G + c G G) with G = X'X moves each singular value towards 1."""
    a, b, c = QUINTIC
    rows, size = x.shape
    square = matrix(scratch.square, 0, size, size)
    rounded = matrix(scratch.rounded, 0, size, size)
    current = matrix(scratch.current, 0, rows, size)
    zeros = scratch.zeros
    scale = 1 / (norm(x.reshape(-1)) + 1e-20)
    for iteration in range(ITERATIONS):
        round_into(x, 1.0 if iteration else scale, current)
        words = pair_rows(current, scratch.words)
        product_plus(words.T, words, zeros, square)  # G
        round_into(square, c, rounded)
        words = pair_rows(rounded, scratch.words)
        _add_to_diagonal(square, b / c)
        round_into(square, 1.0, rounded)
        product_plus(rounded, words, zeros, square)  # (G + b / c) c G
        _add_to_diagonal(square, a)
        round_into(square, 1.0, rounded)
        product_plus(current, pair_rows(rounded, scratch.words), zeros, x)


@kernel
def _adam(
    values: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, rate: float, count: int
) -> None:
    """Algorithm 1 of Kingma and Ba (2015). `mean` and `square` are its two moments, and `count` is its t."""
    step = np.float32(rate / (1 - BETA_1**count))
    unbias = np.float32(1 / (1 - BETA_2**count))
    for i in range(len(values)):
        mean[i] += np.float32(1 - BETA_1) * (gradient[i] - mean[i])
        square[i] += np.float32(1 - BETA_2) * (gradient[i] * gradient[i] - square[i])
        values[i] -= step * mean[i] / (np.sqrt(square[i] * unbias) + np.float32(EPSILON))
        mean[i] = mean[i] if abs(mean[i]) > _SMALLEST_MOMENT else np.float32(0.0)
        square[i] = square[i] if square[i] > _SMALLEST_MOMENT else np.float32(0.0)


@kernel
def _muon(weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, rate: float, scratch: Scratch) -> None:
    values = weights.reshape(-1)
    share = np.float32(1 - MOMENTUM)  # of this gradient in the momentum
    direction = scratch.direction[: len(values)]
    for i in range(len(values)):
        momentum = mean[i] + share * (gradient[i] - mean[i])
        mean[i] = momentum if abs(momentum) > _SMALLEST_MOMENT else np.float32(0.0)
        direction[i] = mean[i] + share * (gradient[i] - mean[i])  # Nesterov's look ahead
    orthogonalise(direction.reshape(weights.shape), scratch)
    for i in range(len(values)):
        values[i] -= np.float32(rate) * direction[i]


@kernel
def average_and_clip(sums: np.ndarray, samples: int, max_norm: float) -> float:
    """Leave the mean gradient in the first row, no longer than `max_norm`. Returns the length that it had."""
    total = sums[0]
    for part in range(1, len(sums)):
        for i in range(len(total)):
            total[i] += sums[part, i]
    length = norm(total) / samples
    shrink = max_norm / length if length > max_norm else 1.0
    factor = np.float32(shrink / samples)
    for i in range(len(total)):
        total[i] *= factor
    return length


@kernel
def step_layers(
    network: Network,
    gradient: np.ndarray,
    moments: np.ndarray,
    rate: float,
    count: int,
    muon: bool,
    scratch: Scratch,
    first: int,
    stride: int,
) -> None:
    """The optimiser's step number `count`, for every `stride`-th layer from `first`."""
    for index in range(first, len(network.layers), stride):
        layer = network.layers[index]
        start = layer.start
        end = start + (layer.inputs + 1) * layer.outputs
        if muon and not layer.is_head:
            muon_rate = rate * ADAM_SIZE * math.sqrt(layer.fan)
            weights = weights_of(layer, network.parameters)
            _muon(weights, gradient[start:], moments[0, start:], muon_rate, scratch)
            start = end - layer.outputs  # the biases are left for Adam
        adam_rate = rate * HEAD_RATE if muon and layer.is_head else rate
        values = network.parameters[start:end]
        _adam(values, gradient[start:], moments[0, start:], moments[1, start:], adam_rate, count)
        refresh(network, index)
