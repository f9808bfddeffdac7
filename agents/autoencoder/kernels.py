"""The autoencoder's forward pass, backward pass and Adam.

They are compiled, because a pass of small minibatches takes torch longer than the episode before it took.
They check no size: `Autoencoder` makes every array that they are given.
"""

import math

import numba
import numpy as np

from agents.common.linear_algebra import add_scaled
from agents.ngnet.inputs import expand
from pendulum_envs.compiled import kernel

Layers = tuple[np.ndarray, ...]  # two each for the encoder, the decoder and the head
# The input and each layer's output, with a column for each sample and a last row of ones for the biases.
Batch = tuple[np.ndarray, ...]
INPUT, ENCODING, CODE, DECODING, OUTPUT, HEAD, VALUE = range(7)  # each is also the depth that ends there
FROM_HEAD = 7  # among the slopes: what the head adds to the code's
SOURCES = (INPUT, ENCODING, CODE, DECODING, CODE, HEAD)  # what each layer reads; layer n writes n + 1
CHUNK = 64  # samples at a time where there is no minibatch, so that they stay in the cache


# numba's call of BLAS needs the reference counts that a kernel goes without.
@numba.njit(_nrt=True)  # type: ignore[call-overload]
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    np.dot(left, right, out)


@kernel
def _squash(values: np.ndarray) -> None:
    """The activation, x / sqrt(1 + x^2), in place."""
    for j in range(len(values)):
        for sample in range(values.shape[1]):
            values[j, sample] /= math.sqrt(1 + values[j, sample] * values[j, sample])


@kernel
def _back_through_squash(values: np.ndarray, slopes: np.ndarray) -> None:
    """The chain rule through `_squash`, whose derivative at the output y is (1 - y^2)^(3/2)."""
    for j in range(len(slopes)):
        for sample in range(slopes.shape[1]):
            one_less_square = 1 - values[j, sample] * values[j, sample]
            slopes[j, sample] *= one_less_square * math.sqrt(one_less_square)


@kernel
def _forward(layers: Layers, depth: int, inputs: np.ndarray, values: Batch) -> None:
    """Run the first `depth` layers. Columns beyond the inputs keep older samples."""
    columns = values[INPUT]
    for sample in range(len(inputs)):
        for i in range(inputs.shape[1]):
            columns[i, sample] = inputs[sample, i]
    for index in range(depth):
        out = values[index + 1][:-1]
        _multiply(layers[index].T, values[SOURCES[index]], out)
        if index + 1 != OUTPUT and index + 1 != VALUE:
            _squash(out)


@kernel
def _backward(layers: Layers, depth: int, values: Batch, slopes: Batch, gradients: Layers) -> None:
    """From the loss's slopes at the outputs to the gradients of the first `depth` layers."""
    for index in range(depth - 1, -1, -1):
        slope = slopes[index + 1][:-1]
        if index + 1 == CODE and depth == VALUE:
            for j in range(len(slope)):
                add_scaled(slope[j], 1.0, slopes[FROM_HEAD][j])
        if index + 1 != OUTPUT and index + 1 != VALUE:
            _back_through_squash(values[index + 1], slope)
        _multiply(values[SOURCES[index]], slope.T, gradients[index])
        if index:
            _multiply(layers[index][:-1], slope, slopes[FROM_HEAD if index + 1 == HEAD else index][:-1])


@kernel
def _squared_errors(values: Batch, errors: np.ndarray) -> None:
    """Each sample's mean squared error of reconstruction."""
    inputs = values[INPUT][:-1]
    outputs = values[OUTPUT]
    errors.fill(0.0)
    for i in range(len(inputs)):
        for sample in range(len(errors)):
            errors[sample] += (outputs[i, sample] - inputs[i, sample]) ** 2 / len(inputs)


@kernel
def train(
    layers: Layers,
    gradients: Layers,
    numbers: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    reconstruction_weight: float,
    steps: float,
    rate: float,
    values: Batch,
    slopes: Batch,
    errors: np.ndarray,
) -> float:
    """A step of Adam on each minibatch's mean loss. Returns the steps taken so far."""
    size = inputs.shape[1]
    batch_size = values[INPUT].shape[1]
    depth = VALUE if len(targets) else OUTPUT
    n_weights = 0  # without targets the head's are left alone
    for index in range(depth):
        n_weights += layers[index].size
    for start in range(0, len(inputs), batch_size):
        count = min(batch_size, len(inputs) - start)
        _forward(layers, depth, inputs[start : start + count], values)
        _squared_errors(values, errors[start : start + count])
        slopes[OUTPUT].fill(0.0)  # the last minibatch may not fill its columns
        slopes[VALUE].fill(0.0)
        for i in range(size):
            for sample in range(count):
                residual = values[OUTPUT][i, sample] - values[INPUT][i, sample]
                slopes[OUTPUT][i, sample] = 2 * reconstruction_weight * residual / (size * count)
        if len(targets):
            for sample in range(count):
                slopes[VALUE][0, sample] = 2 * (values[VALUE][0, sample] - targets[start + sample]) / count
        _backward(layers, depth, values, slopes, gradients)
        steps += 1
        _adam(numbers, n_weights, steps, rate)
    return steps


@kernel
def _adam(numbers: np.ndarray, n_weights: int, step: float, rate: float) -> None:
    """The rows of `numbers` are the weights, their gradients and Adam's two moments."""
    weights = numbers[0, :n_weights]
    gradients = numbers[1]
    means = numbers[2]
    squares = numbers[3]
    mean_bias = 1 - 0.9**step
    square_bias = 1 - 0.999**step
    for i in range(len(weights)):
        means[i] = 0.9 * means[i] + 0.1 * gradients[i]
        squares[i] = 0.999 * squares[i] + 0.001 * gradients[i] ** 2
        weights[i] -= rate * means[i] / mean_bias / (math.sqrt(squares[i] / square_bias) + 1e-8)


@kernel
def run_all(layers: Layers, depth: int, inputs: np.ndarray, values: Batch, out: np.ndarray) -> None:
    """The output of the first `depth` layers, a row for each input."""
    for start in range(0, len(inputs), CHUNK):
        chunk = inputs[start : start + CHUNK]
        _forward(layers, depth, chunk, values)
        for sample in range(len(chunk)):
            for j in range(out.shape[1]):
                out[start + sample, j] = values[depth][j, sample]


@kernel
def expand_all(trig: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    """Each state with its angles as a cosine and a sine."""
    for i in range(len(states)):
        expand(trig, states[i], out[i])
