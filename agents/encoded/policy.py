"""Another algorithm's policy together with its encoder."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy

from agents.common.observations import check_observation
from agents.encoded.encoder import ObservationEncoder


class EncodedPolicy(BasePolicy):
    """The policy of an `EncodedAgent`. It takes raw observations.

    :param observation_space: of the raw observations
    :param action_space: the env's
    :param coder: turns observations into codes
    :param inner: the policy that acts on the codes
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        coder: ObservationEncoder,
        inner: BasePolicy,
    ) -> None:
        super().__init__(observation_space, action_space, squash_output=inner.squash_output)
        self.coder = coder
        self.inner = inner

    def forward(self, observations: th.Tensor, deterministic: bool = False) -> th.Tensor:
        """The actions for a batch of observations, in torch.

        :param observations: raw ones
        :param deterministic: whether to leave out the exploration noise
        """
        return self._predict(observations, deterministic)

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return self.inner._predict(self.coder(observation), deterministic=deterministic)

    def encode(self, observations: ArrayLike) -> np.ndarray:
        """The code of one observation, or a row for each of many.

        :param observations: raw ones
        """
        check_observation(observations)
        array = np.array(observations)
        shape = self.observation_space.shape or ()
        if sorted(array.shape[-len(shape) :]) != sorted(shape):  # an image's channels may come last
            raise ValueError(f"an observation must have shape {shape}, got shape {array.shape}")
        batch, is_batch = self.obs_to_tensor(array)
        assert isinstance(batch, th.Tensor)
        codes = self.coder.encode(batch.numpy())
        return codes if is_batch else codes[0]

    def predict(self, observation: ArrayLike, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """The action and the memory, as in SB3.

        :param observation: a raw one, or many
        :param args: `state`, `episode_start` and `deterministic`, as in SB3
        :param kwargs: the same by name
        """
        return self.inner.predict(self.encode(observation), *args, **kwargs)

    def set_training_mode(self, mode: bool) -> None:
        self.inner.set_training_mode(mode)

    def reset_noise(self, *args: Any, **kwargs: Any) -> None:
        """Draw new exploration weights. SB3 calls this when it loads a model with `use_sde`.

        :param args: those of the inner policy's `reset_noise`
        :param kwargs: the same by name
        """
        self.inner.reset_noise(*args, **kwargs)  # type: ignore[operator]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("observation_space", "action_space", "coder", "inner")}
