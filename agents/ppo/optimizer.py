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

BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-8
MOMENTUM = 0.95
ADAM_SIZE = 0.2  # the usual root mean square of Adam's step; Muon's is scaled to it, so one rate serves both
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 4
HEAD_RATE = 0.5  # beside Muon, as a share of the rate: a head's step goes straight into the actions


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
    size = (np.maximum(hidden["inputs"], hidden["outputs"]) * hidden["outputs"]).max(initial=0)
    kinds = [np.float32] * 3 + [network.rounded.dtype] * 2 + [network.weights.dtype]
    return Scratch(*(aligned_zeros((size,), kind) for kind in kinds))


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
    (rows, size), (a, b, c) = x.shape, QUINTIC
    square, rounded = matrix(scratch.square, 0, size, size), matrix(scratch.rounded, 0, size, size)
    current, zeros = matrix(scratch.current, 0, rows, size), scratch.zeros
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
    step, unbias = np.float32(rate / (1 - BETA_1**count)), np.float32(1 / (1 - BETA_2**count))
    for i in range(len(values)):
        mean[i] += np.float32(1 - BETA_1) * (gradient[i] - mean[i])
        square[i] += np.float32(1 - BETA_2) * (gradient[i] * gradient[i] - square[i])
        values[i] -= step * mean[i] / (np.sqrt(square[i] * unbias) + np.float32(EPSILON))
        # The moments of a dead unit would decay into subnormal numbers, which are very slow.
        mean[i] = mean[i] if abs(mean[i]) > np.float32(1e-30) else np.float32(0.0)
        square[i] = square[i] if square[i] > np.float32(1e-30) else np.float32(0.0)


@kernel
def _muon(weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, rate: float, scratch: Scratch) -> None:
    values, fresh = weights.reshape(-1), np.float32(1 - MOMENTUM)
    direction = scratch.direction[: len(values)]
    for i in range(len(values)):
        new = mean[i] + fresh * (gradient[i] - mean[i])
        mean[i] = new if abs(new) > np.float32(1e-30) else np.float32(0.0)
        direction[i] = mean[i] + fresh * (gradient[i] - mean[i])  # Nesterov's look ahead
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
    factor = np.float32((max_norm / length if length > max_norm else 1.0) / samples)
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
        start, end = layer.start, layer.start + (layer.inputs + 1) * layer.outputs
        if muon and not layer.is_head:
            muon_rate = rate * ADAM_SIZE * math.sqrt(layer.fan)
            _muon(
                weights_of(layer, network.parameters),
                gradient[start:],
                moments[0, start:],
                muon_rate,
                scratch,
            )
            start = end - layer.outputs  # the biases are left
        adam_rate = rate * HEAD_RATE if muon and layer.is_head else rate
        _adam(
            network.parameters[start:end],
            gradient[start:],
            moments[0, start:],
            moments[1, start:],
            adam_rate,
            count,
        )
        refresh(network, index)
