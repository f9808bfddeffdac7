"""From observations to the code that an agent sees."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from agents.encoded.readers import Reader

CODE_LIMIT = 10.0  # standard deviations, at which a code is clipped


def two_layers(inputs: int, hidden_units: int, outputs: int) -> th.nn.Sequential:
    return th.nn.Sequential(
        th.nn.Linear(inputs, hidden_units),
        th.nn.Tanh(),
        th.nn.Linear(hidden_units, outputs),
    )


class ObservationEncoder(th.nn.Module):
    """Observations become inputs, then latents, then a code.

    The reader gives a row of inputs for each frame, and the network encodes each row alone into latents.
    The code is the newest frame's latents and their changes from frame to frame, whitened.

    :param reader: turns observations into inputs
    :param latent_dim: the latents of one frame
    :param hidden_units: the width of the network
    """

    input_mean: th.Tensor
    input_scale: th.Tensor
    code_mean: th.Tensor
    whitening: th.Tensor

    def __init__(self, reader: Reader, latent_dim: int, hidden_units: int) -> None:
        super().__init__()
        self.reader = reader
        self.size = reader.frames * latent_dim
        self.encoder = two_layers(reader.size, hidden_units, latent_dim)
        self.register_buffer("input_mean", th.zeros(reader.size))
        self.register_buffer("input_scale", th.ones(reader.size))
        self.register_buffer("code_mean", th.zeros(self.size))
        self.register_buffer("whitening", th.eye(self.size))

    @property
    def code_space(self) -> spaces.Box:
        return spaces.Box(-CODE_LIMIT, CODE_LIMIT, (self.size,), np.float32)

    def standardised(self, inputs: th.Tensor) -> th.Tensor:
        return (inputs - self.input_mean) / self.input_scale

    def hidden(self, inputs: th.Tensor) -> th.Tensor:
        """The hidden layer's output for each frame."""
        return self.encoder[0](self.standardised(inputs)).tanh()

    def latents(self, inputs: th.Tensor) -> th.Tensor:
        return self.encoder(self.standardised(inputs))

    def unwhitened_code(self, hidden: th.Tensor) -> th.Tensor:
        """From the output of `hidden`.

        The changes are taken before the last layer, which is linear. After it they would be small differences
        of large numbers, and the whitening would magnify their rounding.
        """
        last_layer: Any = self.encoder[2]
        latents = last_layer(hidden[:, -1:])
        if self.reader.frames > 1:
            changes = (hidden[:, 1:] - hidden[:, :-1]) @ last_layer.weight.T
            latents = th.cat([latents, changes], dim=1)
        return latents.reshape(-1, self.size)

    def code(self, hidden: th.Tensor) -> th.Tensor:
        """From the output of `hidden`."""
        whitened = (self.unwhitened_code(hidden) - self.code_mean) @ self.whitening
        return whitened.clamp(-CODE_LIMIT, CODE_LIMIT)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.code(self.hidden(self.reader(observations)))

    @th.no_grad()
    def encode_inputs(self, inputs: th.Tensor) -> np.ndarray:
        """The codes of what the reader has read already."""
        return self.code(self.hidden(inputs)).numpy()

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """As `forward`, on arrays."""
        return self.encode_inputs(self.reader.read(observations))
