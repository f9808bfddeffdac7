"""A five-layer autoencoder (paper 1, Fig. 3), with a head that predicts the return from the code.

It is compiled, because a pass of small minibatches takes torch longer than the episode before it took.
"""

import math

import numpy as np

from agents.common.linear_algebra import add_scaled, dot
from agents.ngnet.inputs import Encoder, dense, encode, expand, squashed
from pendulum_envs.checks import check_count
from pendulum_envs.compiled import kernel

MAX_WIDTH = 4096
Layers = tuple[np.ndarray, ...]  # two each for the encoder, the decoder and the head

# Rows of scratch space: the input, and the output of each layer.
INPUT, ENCODING, CODE, DECODING, OUTPUT, HEAD, VALUE = range(7)


@kernel
def _back(
    layer: np.ndarray, gradient: np.ndarray, values: np.ndarray, slopes: np.ndarray, at: int, to: int
) -> None:
    """Backpropagate through the layer that leads from row `at` to row `to`."""
    slope = slopes[to, : layer.shape[1]]
    if to != OUTPUT and to != VALUE:
        for j in range(len(slope)):
            room = 1 - values[to, j] * values[to, j]
            slope[j] *= room * math.sqrt(room)
    add_scaled(gradient[-1], 1.0, slope)
    for i in range(len(layer) - 1):
        add_scaled(gradient[i], values[at, i], slope)
        if at != INPUT:
            slopes[at, i] += dot(layer[i], slope)


@kernel
def _reconstruct(trig: np.ndarray, layers: Layers, state: np.ndarray, values: np.ndarray) -> float:
    """Run the five layers, and return the mean squared error."""
    encode(Encoder(trig, layers[0], layers[1]), state, values, values[CODE])
    squashed(layers[2], values[CODE], values[DECODING])
    dense(layers[3], values[DECODING], values[OUTPUT])
    error, size = 0.0, layers[3].shape[1]
    for i in range(size):
        error += (values[OUTPUT, i] - values[INPUT, i]) ** 2 / size
    return error


@kernel
def _add_gradients(
    trig: np.ndarray,
    layers: Layers,
    gradients: Layers,
    states: np.ndarray,
    targets: np.ndarray,
    loss_weights: tuple[float, float],
    values: np.ndarray,
    slopes: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Of the mean over `states` of the weighted squared errors of the reconstruction and of the value."""
    size = layers[3].shape[1]
    for sample in range(len(states)):
        errors[sample] = _reconstruct(trig, layers, states[sample], values)
        for row, layer in ((ENCODING, 0), (CODE, 1), (DECODING, 2), (HEAD, 4)):
            for j in range(layers[layer].shape[1]):
                slopes[row, j] = 0.0
        for i in range(size):
            slopes[OUTPUT, i] = (
                2 * loss_weights[0] * (values[OUTPUT, i] - values[INPUT, i]) / (size * len(states))
            )
        if loss_weights[1]:
            squashed(layers[4], values[CODE], values[HEAD])
            dense(layers[5], values[HEAD], values[VALUE])
            slopes[VALUE, 0] = 2 * loss_weights[1] * (values[VALUE, 0] - targets[sample]) / len(states)
        for layer in range(5 if loss_weights[1] else 3, -1, -1):
            _back(layers[layer], gradients[layer], values, slopes, CODE if layer == 4 else layer, layer + 1)


@kernel
def _adam(numbers: np.ndarray, step: float, rate: float) -> None:
    """The rows of `numbers` are the weights, their gradients (cleared here) and Adam's two moments."""
    weights, gradients, first, second = numbers[0], numbers[1], numbers[2], numbers[3]
    first_bias, second_bias = 1 - 0.9**step, 1 - 0.999**step
    for i in range(len(weights)):
        first[i] = 0.9 * first[i] + 0.1 * gradients[i]
        second[i] = 0.999 * second[i] + 0.001 * gradients[i] ** 2
        weights[i] -= rate * first[i] / first_bias / (math.sqrt(second[i] / second_bias) + 1e-8)
        gradients[i] = 0.0


@kernel
def _encode_all(encoder: Encoder, states: np.ndarray, work: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(states)):
        encode(encoder, states[i], work, codes[i])


@kernel
def _expand_all(trig: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(states)):
        expand(trig, states[i], out[i])


@kernel
def _errors(
    trig: np.ndarray, layers: Layers, states: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(states)):
        out[i] = _reconstruct(trig, layers, states[i], values)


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

    def _scratch(self) -> np.ndarray:
        return np.zeros((VALUE + 1, max(self._shapes[0])))

    def _checked(self, states: np.ndarray) -> np.ndarray:
        if np.ndim(states) != 2 or states.shape[1] != len(self.trig):
            raise ValueError(f"states must be rows of {len(self.trig)} values, got shape {np.shape(states)}")
        return np.ascontiguousarray(states, np.float64)

    def encode(self, states: np.ndarray) -> np.ndarray:
        codes = np.empty((len(states), self.latent_dim))
        _encode_all(self.encoder, self._checked(states), self._scratch(), codes)
        return codes

    def reconstruction_errors(self, states: np.ndarray) -> np.ndarray:
        errors = np.empty(len(states))
        _errors(self.trig, self.layers, self._checked(states), self._scratch(), errors)
        return errors

    def train_pass(
        self,
        states: np.ndarray,
        learning_rate: float,
        batch_size: int = 32,
        targets: np.ndarray | None = None,
        reconstruction_weight: float = 1.0,
    ) -> float:
        """One pass of Adam over `states`, in their order. Returns their mean reconstruction error."""
        states, errors = self._checked(states), np.empty(len(states))
        weights = (1.0, 0.0) if targets is None else (float(reconstruction_weight), 1.0)
        targets = np.zeros(len(states)) if targets is None else np.array(targets, float).reshape(len(states))
        network = self.trig, self.layers, self._split(self._numbers[1])
        values, slopes = self._scratch(), self._scratch()
        for start in range(0, len(states), batch_size):
            batch = slice(start, start + batch_size)
            _add_gradients(*network, states[batch], targets[batch], weights, values, slopes, errors[batch])
            self._steps += 1
            _adam(self._numbers, self._steps, float(learning_rate))
        return float(errors.mean())

    def fit_principal_components(self, states: np.ndarray) -> None:
        """The control: make the code the leading principal components, each over two standard deviations."""
        first, second, *_ = self.layers
        inputs, count = np.empty((len(states), len(first) - 1)), min(self.latent_dim, len(first) - 1)
        _expand_all(self.trig, self._checked(states), inputs)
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
