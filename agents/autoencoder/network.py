"""A five-layer autoencoder (paper 1, Fig. 3), with a head that predicts the return from the code."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from agents.autoencoder import kernels
from agents.autoencoder.kernels import CHUNK, CODE, OUTPUT, Batch, Layers
from agents.ngnet.inputs import Encoder
from pendulum_envs.checks import check_count

MAX_WIDTH = 4096
LINEAR_RANGE = 1e-4  # the activation is as good as linear for inputs that are scaled by this


class Autoencoder:
    """From states scaled to about [-1, 1], to codes in (-1, 1). Its sizes cannot change.

    :param trig: for each value of a state, whether it is an angle, in units of pi. An angle is read as its
        cosine and its sine
    :param latent_dim: the values in a code
    :param hidden_units: the width of the encoder, the decoder and the value head
    :param rng: draws the first weights
    """

    def __init__(self, trig: ArrayLike, latent_dim: int, hidden_units: int, rng: np.random.Generator) -> None:
        check_count("hidden_units", hidden_units, high=MAX_WIDTH)
        check_count("latent_dim", latent_dim, high=hidden_units)
        self._trig = np.array(trig, bool)
        if self._trig.ndim != 1 or not len(self._trig):
            raise ValueError(f"trig must have an entry for each value of a state, got {trig!r}")
        self._latent_dim = latent_dim
        self._n_inputs = len(self._trig) + int(self._trig.sum())
        encoder = [(self._n_inputs, hidden_units), (hidden_units, latent_dim)]
        decoder = [(latent_dim, hidden_units), (hidden_units, self._n_inputs)]
        head = [(latent_dim, hidden_units), (hidden_units, 1)]
        # A layer has a row of weights for each input, and its biases in a last row.
        self._shapes = [(inputs + 1, outputs) for inputs, outputs in (*encoder, *decoder, *head)]
        # The rows are all the weights, their gradients and Adam's two moments.
        self._numbers = np.zeros((4, sum(map(math.prod, self._shapes))))
        self._steps = 0.0
        for layer in self.layers:
            layer[:-1] = rng.normal(0, 1 / math.sqrt(len(layer) - 1), layer[:-1].shape)

    @property
    def state_size(self) -> int:
        """The values in a state."""
        return len(self._trig)

    @property
    def latent_dim(self) -> int:
        """The values in a code."""
        return self._latent_dim

    @property
    def trig(self) -> np.ndarray:
        """Which values of a state are angles; a copy."""
        return self._trig.copy()

    @property
    def layers(self) -> Layers:
        """Views of the weights."""
        return self._as_layers(self._numbers[0])

    @property
    def encoder(self) -> Encoder:
        """The first two layers, for the actor's kernels."""
        return Encoder(self.trig, *self.layers[:2])

    def _as_layers(self, flat: np.ndarray) -> Layers:
        layers = []
        start = 0
        for rows, columns in self._shapes:
            layers.append(flat[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return tuple(layers)

    def _batch(self, samples: int) -> Batch:
        """Room for the input, each layer's output and `FROM_HEAD`, in one block of memory."""
        sizes = [self._n_inputs, *(outputs for _, outputs in self._shapes), self._latent_dim]
        rows = np.ones((sum(sizes) + len(sizes), samples))
        parts = []
        start = 0
        for size in sizes:
            parts.append(rows[start : start + size + 1])
            start += size + 1
        return tuple(parts)

    def _inputs(self, states: ArrayLike) -> np.ndarray:
        states = np.ascontiguousarray(states, np.float64)
        if states.ndim != 2 or states.shape[1] != self.state_size:
            raise ValueError(f"states must be rows of {self.state_size} values, got shape {states.shape}")
        inputs = np.empty((len(states), self._n_inputs))
        kernels.expand_all(self._trig, states, inputs)
        return inputs

    def _run(self, depth: int, inputs: np.ndarray) -> np.ndarray:
        out = np.empty((len(inputs), self._shapes[depth - 1][1]))
        kernels.run_all(self.layers, depth, inputs, self._batch(min(len(inputs), CHUNK)), out)
        return out

    def encode(self, states: ArrayLike) -> np.ndarray:
        """A code for each state.

        :param states: a row for each
        """
        return self._run(CODE, self._inputs(states))

    def reconstruction_errors(self, states: ArrayLike) -> np.ndarray:
        """The mean squared error of each state.

        :param states: a row for each
        """
        inputs = self._inputs(states)
        return np.mean((self._run(OUTPUT, inputs) - inputs) ** 2, axis=1)

    def train_pass(
        self,
        states: ArrayLike,
        learning_rate: float,
        batch_size: int = 32,
        targets: ArrayLike | None = None,
        reconstruction_weight: float = 1.0,
    ) -> float:
        """One pass of Adam over the states, in their order. Returns their mean reconstruction error.

        :param states: a row for each
        :param learning_rate: Adam's
        :param batch_size: the states in one of its steps
        :param targets: for each state, what the value head is to predict; None leaves the head out
        :param reconstruction_weight: of the reconstruction's loss, beside the head's
        """
        check_count("batch_size", batch_size)
        inputs = self._inputs(states)
        if targets is None:
            targets = np.zeros(0)
            reconstruction_weight = 1.0
        elif np.size(targets) != len(inputs):
            raise ValueError(f"{len(inputs)} states need as many targets, got {np.size(targets)}")
        errors = np.empty(len(inputs))
        samples = max(min(batch_size, len(inputs)), 1)
        self._steps = kernels.train(
            self.layers,
            self._as_layers(self._numbers[1]),
            self._numbers,
            inputs,
            np.array(targets, float).ravel(),
            float(reconstruction_weight),
            self._steps,
            float(learning_rate),
            self._batch(samples),
            self._batch(samples),
            errors,
        )
        return float(errors.mean())

    def fit_principal_components(self, states: ArrayLike) -> None:
        """The control: make the code the leading principal components, each over two standard deviations.

        :param states: a row for each
        """
        first, second, *_ = self.layers
        inputs = self._inputs(states)
        count = min(self._latent_dim, self._n_inputs)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T, bias=True)))
        deviations = np.sqrt(np.maximum(variances[::-1][:count], 1e-12))
        axes = axes[:, ::-1][:, :count] / (2 * deviations)
        flipped = (axes * first[:-1, :count]).sum(axis=0) < 0
        axes *= np.where(flipped, -1, 1)  # keep the signs of the last fit
        first[:] = 0
        second[:] = 0
        first[:-1, :count] = LINEAR_RANGE * axes
        first[-1, :count] = -LINEAR_RANGE * inputs.mean(axis=0) @ axes
        second[:count, :count] = np.eye(count) / LINEAR_RANGE

    def has_finite_weights(self) -> bool:
        """Whether no weight, and none of Adam's moments, is NaN or infinite."""
        return bool(np.isfinite(self._numbers).all())

    @contextlib.contextmanager
    def restored_on_error(self) -> Iterator[None]:
        """Undo training that fails or is interrupted."""
        backup = {name: array.copy() for name, array in self.arrays().items()}
        try:
            yield
        except BaseException:
            self.set_arrays(**backup)
            raise

    def arrays(self) -> dict[str, np.ndarray]:
        """All that is learned, as `set_arrays` takes it."""
        return {"numbers": self._numbers, "steps": np.array(self._steps)}

    def set_arrays(self, numbers: np.ndarray, steps: np.ndarray) -> None:
        """Take a copy of what `arrays` gave.

        :param numbers: the weights, their gradients and Adam's two moments, a row each
        :param steps: the steps that Adam has taken
        """
        if np.shape(numbers) != self._numbers.shape:
            raise ValueError(
                f"weights of shape {np.shape(numbers)} do not fit an autoencoder of {self._numbers.shape}"
            )
        self._steps = float(steps)
        self._numbers = np.array(numbers, np.float64, order="C")
