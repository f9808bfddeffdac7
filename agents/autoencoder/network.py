"""A five-layer autoencoder (paper 1, Fig. 3), with a head that predicts the return from the code.

It is compiled, because a pass of small minibatches takes torch longer than the episode before it took.
"""

import itertools
import math

import numba
import numpy as np

from agents.autoencoder.settings import MAX_WIDTH
from agents.common.linear_algebra import add_scaled
from agents.ngnet.inputs import Encoder, expand
from pendulum_envs.checks import check_count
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
    for j in range(len(values)):
        for sample in range(values.shape[1]):
            values[j, sample] /= math.sqrt(1 + values[j, sample] * values[j, sample])


@kernel
def _back_through_squash(values: np.ndarray, slopes: np.ndarray) -> None:
    for j in range(len(slopes)):
        for sample in range(slopes.shape[1]):
            room = 1 - values[j, sample] * values[j, sample]
            slopes[j, sample] *= room * math.sqrt(room)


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
    inputs, outputs = values[INPUT][:-1], values[OUTPUT]
    errors.fill(0.0)
    for i in range(len(inputs)):
        for sample in range(len(errors)):
            errors[sample] += (outputs[i, sample] - inputs[i, sample]) ** 2 / len(inputs)


@kernel
def _train(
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
    size, batch_size = inputs.shape[1], values[INPUT].shape[1]
    depth, used = VALUE if len(targets) else OUTPUT, 0
    for index in range(depth):
        used += layers[index].size
    for start in range(0, len(inputs), batch_size):
        count = min(batch_size, len(inputs) - start)
        _forward(layers, depth, inputs[start : start + count], values)
        _squared_errors(values, errors[start : start + count])
        slopes[OUTPUT].fill(0.0)  # the last minibatch may not fill its columns
        slopes[VALUE].fill(0.0)
        for i in range(size):
            for sample in range(count):
                miss = values[OUTPUT][i, sample] - values[INPUT][i, sample]
                slopes[OUTPUT][i, sample] = 2 * reconstruction_weight * miss / (size * count)
        if len(targets):
            for sample in range(count):
                slopes[VALUE][0, sample] = 2 * (values[VALUE][0, sample] - targets[start + sample]) / count
        _backward(layers, depth, values, slopes, gradients)
        steps += 1
        _adam(numbers, used, steps, rate)
    return steps


@kernel
def _adam(numbers: np.ndarray, used: int, step: float, rate: float) -> None:
    """The rows of `numbers` are the weights, their gradients and Adam's two moments."""
    weights, gradients, first, second = numbers[0, :used], numbers[1], numbers[2], numbers[3]
    first_bias, second_bias = 1 - 0.9**step, 1 - 0.999**step
    for i in range(len(weights)):
        first[i] = 0.9 * first[i] + 0.1 * gradients[i]
        second[i] = 0.999 * second[i] + 0.001 * gradients[i] ** 2
        weights[i] -= rate * first[i] / first_bias / (math.sqrt(second[i] / second_bias) + 1e-8)


@kernel
def _run_all(layers: Layers, depth: int, inputs: np.ndarray, values: Batch, out: np.ndarray) -> None:
    """The output of the first `depth` layers, a row for each input."""
    for start in range(0, len(inputs), CHUNK):
        chunk = inputs[start : start + CHUNK]
        _forward(layers, depth, chunk, values)
        for sample in range(len(chunk)):
            for j in range(out.shape[1]):
                out[start + sample, j] = values[depth][j, sample]


@kernel
def _expand_all(trig: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(states)):
        expand(trig, states[i], out[i])


class Autoencoder:
    """From states scaled to about [-1, 1], to codes in (-1, 1). `trig` marks angles, in units of pi."""

    def __init__(
        self, trig: np.ndarray, latent_dim: int, hidden_units: int, rng: np.random.Generator
    ) -> None:
        check_count("hidden_units", hidden_units, high=MAX_WIDTH)
        check_count("latent_dim", latent_dim, high=hidden_units)
        self.trig, self.latent_dim = np.array(trig, bool), latent_dim
        size, hidden = len(self.trig) + int(self.trig.sum()), hidden_units
        sizes = [(size, hidden), (hidden, latent_dim), (latent_dim, hidden), (hidden, size)]
        self._shapes = [
            (inputs + 1, outputs) for inputs, outputs in [*sizes, (latent_dim, hidden), (hidden, 1)]
        ]
        self._numbers = np.zeros((4, sum(map(math.prod, self._shapes))))
        self._steps = 0.0
        for layer in self.layers:
            layer[:-1] = rng.normal(0, 1 / math.sqrt(len(layer) - 1), layer[:-1].shape)

    def _split(self, flat: np.ndarray) -> Layers:
        layers, start = [], 0
        for rows, columns in self._shapes:
            layers.append(flat[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return tuple(layers)

    @property
    def layers(self) -> Layers:
        """Views of the weights."""
        return self._split(self._numbers[0])

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.trig, *self.layers[:2])

    def _batch(self, samples: int) -> Batch:
        sizes = [self._shapes[0][0] - 1, *(outputs for _, outputs in self._shapes), self.latent_dim]
        rows, ends = np.ones((sum(sizes) + len(sizes), samples)), itertools.accumulate(n + 1 for n in sizes)
        return tuple(rows[end - size - 1 : end] for size, end in zip(sizes, ends, strict=True))

    def _inputs(self, states: np.ndarray) -> np.ndarray:
        if np.ndim(states) != 2 or states.shape[1] != len(self.trig):
            raise ValueError(f"states must be rows of {len(self.trig)} values, got shape {np.shape(states)}")
        inputs = np.empty((len(states), self._shapes[0][0] - 1))
        _expand_all(self.trig, np.ascontiguousarray(states, np.float64), inputs)
        return inputs

    def _run(self, depth: int, inputs: np.ndarray) -> np.ndarray:
        out = np.empty((len(inputs), self._shapes[depth - 1][1]))
        _run_all(self.layers, depth, inputs, self._batch(min(len(inputs), CHUNK)), out)
        return out

    def encode(self, states: np.ndarray) -> np.ndarray:
        return self._run(CODE, self._inputs(states))

    def reconstruction_errors(self, states: np.ndarray) -> np.ndarray:
        inputs = self._inputs(states)
        return np.mean((self._run(OUTPUT, inputs) - inputs) ** 2, axis=1)

    def train_pass(
        self,
        states: np.ndarray,
        learning_rate: float,
        batch_size: int = 32,
        targets: np.ndarray | None = None,
        reconstruction_weight: float = 1.0,
    ) -> float:
        """One pass of Adam over `states`, in their order. Returns their mean reconstruction error."""
        check_count("batch_size", batch_size)
        inputs, errors = self._inputs(states), np.empty(len(states))
        samples = max(min(batch_size, len(inputs)), 1)
        self._steps = _train(
            self.layers,
            self._split(self._numbers[1]),
            self._numbers,
            inputs,
            np.zeros(0) if targets is None else np.array(targets, float).reshape(len(inputs)),
            1.0 if targets is None else float(reconstruction_weight),
            self._steps,
            float(learning_rate),
            self._batch(samples),
            self._batch(samples),
            errors,
        )
        return float(errors.mean())

    def fit_principal_components(self, states: np.ndarray) -> None:
        """The control: make the code the leading principal components, each over two standard deviations."""
        first, second, *_ = self.layers
        inputs, count = self._inputs(states), min(self.latent_dim, len(first) - 1)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T, bias=True)))
        axes = axes[:, ::-1][:, :count] / (2 * np.sqrt(np.maximum(variances[::-1][:count], 1e-12)))
        axes *= np.where((axes * first[:-1, :count]).sum(axis=0) < 0, -1, 1)  # keep last time's signs
        linear = 1e-4  # this small, the hidden layer does not bend
        first[:], second[:] = 0, 0
        first[:-1, :count], first[-1, :count] = linear * axes, -linear * inputs.mean(axis=0) @ axes
        second[:count, :count] = np.eye(count) / linear

    def arrays(self) -> dict[str, np.ndarray]:
        return {"numbers": self._numbers, "steps": np.array(self._steps)}

    def set_arrays(self, numbers: np.ndarray, steps: np.ndarray) -> None:
        if numbers.shape != self._numbers.shape:
            raise ValueError(
                f"{numbers.shape[-1]} weights do not fit an autoencoder of {self._numbers.shape[1]}"
            )
        self._numbers, self._steps = numbers, float(steps)
