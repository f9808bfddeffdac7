"""From observations to what an agent sees of them, and the policy that is made of both."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from agents.common.observations import check_observation
from agents.encoded.readers import Reader

LIMIT = 10.0  # deviations, at which a code is cut off


def two_layers(inputs: int, hidden: int, outputs: int) -> th.nn.Sequential:
    return th.nn.Sequential(th.nn.Linear(inputs, hidden), th.nn.Tanh(), th.nn.Linear(hidden, outputs))


class Coder(th.nn.Module):
    """Encodes each frame alone. The code is the newest frame's, and then the changes from frame to frame."""

    input_mean: th.Tensor
    input_scale: th.Tensor
    code_mean: th.Tensor
    whitening: th.Tensor

    def __init__(self, reader: Reader, latent_dim: int, hidden_units: int) -> None:
        super().__init__()
        self.reader, self.size = reader, reader.frames * latent_dim
        self.encoder = two_layers(reader.size, hidden_units, latent_dim)
        self.register_buffer("input_mean", th.zeros(reader.size))
        self.register_buffer("input_scale", th.ones(reader.size))
        self.register_buffer("code_mean", th.zeros(self.size))
        self.register_buffer("whitening", th.eye(self.size))

    @property
    def code_space(self) -> spaces.Box:
        return spaces.Box(-LIMIT, LIMIT, (self.size,), np.float32)

    def standardised(self, inputs: th.Tensor) -> th.Tensor:
        return (inputs - self.input_mean) / self.input_scale

    def latents(self, inputs: th.Tensor) -> th.Tensor:
        return self.encoder(self.standardised(inputs))

    def joined(self, latents: th.Tensor) -> th.Tensor:
        if self.reader.frames > 1:
            latents = th.cat([latents[:, -1:], latents[:, 1:] - latents[:, :-1]], dim=1)
        return latents.reshape(-1, self.size)

    def code(self, latents: th.Tensor) -> th.Tensor:
        return ((self.joined(latents) - self.code_mean) @ self.whitening).clamp(-LIMIT, LIMIT)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.code(self.latents(self.reader(observations)))

    @th.no_grad()
    def encode_inputs(self, inputs: th.Tensor) -> np.ndarray:
        return self.code(self.latents(inputs)).numpy()

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """As `forward`, on arrays."""
        return self.encode_inputs(self.reader.read(observations))


class EncodedPolicy(BasePolicy):
    """Another algorithm's policy behind a coder, so that it takes raw observations."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, coder: Coder, inner: BasePolicy
    ) -> None:
        super().__init__(observation_space, action_space, squash_output=inner.squash_output)
        self.coder, self.inner = coder, inner

    def forward(self, observations: th.Tensor, deterministic: bool = False) -> th.Tensor:
        return self._predict(observations, deterministic)

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return self.inner._predict(self.coder(observation), deterministic=deterministic)

    def encode(self, observations: Any) -> np.ndarray:
        """The code of one observation, or of each of many."""
        check_observation(observations)
        array, shape = np.array(observations), self.observation_space.shape or ()
        if sorted(array.shape[-len(shape) :]) != sorted(shape):  # an image's channels may come last
            raise ValueError(f"an observation must have shape {shape}, got shape {array.shape}")
        tensor, many = self.obs_to_tensor(array)
        batch = tensor.numpy()  # type: ignore[union-attr]
        if batch.dtype.kind == "f" and not np.isfinite(batch).all():
            raise ValueError("an observation is NaN or infinite")
        codes = self.coder.encode(batch)
        return codes if many else codes[0]

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        return self.inner.predict(self.encode(observation), *args, **kwargs)

    def set_training_mode(self, mode: bool) -> None:
        self.inner.set_training_mode(mode)

    def reset_noise(self, *args: Any, **kwargs: Any) -> None:
        """SB3 calls this when it loads a model with `use_sde`."""
        self.inner.reset_noise(*args, **kwargs)  # type: ignore[operator]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("observation_space", "action_space", "coder", "inner")}
