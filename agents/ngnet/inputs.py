"""From an observation to what a network reads: scaled to [-1, 1], and perhaps encoded."""

import math
from typing import NamedTuple

import numpy as np

from agents.common.linear_algebra import add_scaled
from agents.ngnet.basis import CLAMP
from pendulum_envs.compiled import kernel


class Encoder(NamedTuple):
    """Two dense layers. Each has a row of weights for each input, and its biases in a last row."""

    trig: np.ndarray  # which inputs are read as a cosine and a sine
    first: np.ndarray
    second: np.ndarray

    def check_sizes(self, n_inputs: int, n_outputs: int) -> None:
        """Refuse layers that do not lead from `n_inputs` to `n_outputs`. No layers pass the inputs on."""
        if len(self.first):
            n_expanded = n_inputs + np.count_nonzero(self.trig)
            n_hidden = self.first.shape[1]
            shapes = (self.trig.shape, self.first.shape, self.second.shape)
            fits = shapes == ((n_inputs,), (n_expanded + 1, n_hidden), (n_hidden + 1, n_outputs))
        else:
            fits = n_inputs == n_outputs
        if not fits:
            raise ValueError(f"the encoder does not turn {n_inputs} inputs into the actor's {n_outputs}")


NO_ENCODER = Encoder(np.zeros(0, bool), np.zeros((0, 0)), np.zeros((0, 0)))


@kernel
def undo_normalisation(normalisation: np.ndarray, rows: np.ndarray) -> None:
    """Put a wrapper's means and deviations, the two rows of `normalisation`, back into `rows` in place."""
    for row in rows:
        for i in range(len(row)):
            row[i] = row[i] * normalisation[1, i] + normalisation[0, i]


@kernel
def scale(ranges: np.ndarray, used: np.ndarray, observation: np.ndarray, out: np.ndarray) -> None:
    """The `used` values of an observation, each with its range at [-1, 1]."""
    for place in range(len(used)):
        i = used[place]
        out[place] = 2 * (observation[i] - ranges[i, 0]) / (ranges[i, 1] - ranges[i, 0]) - 1


@kernel
def expand(trig: np.ndarray, scaled: np.ndarray, out: np.ndarray) -> None:
    """The encoder's input, which is also what the decoder must give back."""
    place = 0
    for i in range(len(trig)):
        if trig[i]:
            angle = math.pi * scaled[i]
            out[place] = math.cos(angle)
            out[place + 1] = math.sin(angle)
            place += 2
        else:
            out[place] = min(max(scaled[i], -CLAMP), CLAMP)
            place += 1


@kernel
def dense(layer: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """The layer's biases, plus each input times its row of weights."""
    for j in range(layer.shape[1]):
        out[j] = layer[-1, j]
    for i in range(len(layer) - 1):
        add_scaled(out[: layer.shape[1]], inputs[i], layer[i])


@kernel
def squashed(layer: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """A dense layer under x / sqrt(1 + x^2): shaped like tanh, but it vectorises."""
    dense(layer, inputs, out)
    for j in range(layer.shape[1]):
        out[j] /= math.sqrt(1 + out[j] * out[j])


@kernel
def encode(encoder: Encoder, scaled: np.ndarray, work: np.ndarray, code: np.ndarray) -> None:
    """`work` is two rows of scratch space. `code` may be `scaled` itself."""
    expand(encoder.trig, scaled, work[0])
    squashed(encoder.first, work[0], work[1])
    squashed(encoder.second, work[1], code)


@kernel
def scale_all(ranges: np.ndarray, used: np.ndarray, observations: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        scale(ranges, used, observations[i], out[i])
