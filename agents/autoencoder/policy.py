"""The NGnet policy with an autoencoder before its critic, and perhaps before its actor."""

import functools
from typing import Any

import numpy as np
import torch as th
from numpy.typing import ArrayLike

from agents.autoencoder.network import Autoencoder
from agents.ngnet.inputs import NO_ENCODER, Encoder
from agents.ngnet.network import Grid, NGnet
from agents.ngnet.policy import NGnetPolicy


class AEPolicy(NGnetPolicy):
    """The policy of `AEActorCritic`. It takes that agent's settings for the autoencoder among its own."""

    @functools.cached_property
    def _encoder_seed(self) -> int:
        return int(th.randint(2**62, ()))  # SB3 seeds torch

    def _build(  # type: ignore[override]
        self,
        latent_dim: int,
        hidden_units: int,
        trig: bool,
        raw_actor: bool,
        code_grid: Grid,
        grid: Grid,
        **units: Any,
    ) -> None:
        self.raw_actor = raw_actor
        periodic = self.periodic[self.used]
        rng = np.random.default_rng(self._encoder_seed)
        self.autoencoder = Autoencoder(periodic & trig, latent_dim, hidden_units, rng)
        code_periodic = np.zeros(latent_dim, bool)
        self.critic = NGnet(code_periodic, 1, code_grid, **units)
        if raw_actor:
            self.actor = NGnet(periodic, self.n_actions, grid, **units)
        else:
            self.actor = NGnet(code_periodic, self.n_actions, code_grid, **units)

    def _check_autoencoder_fits(self) -> None:
        """The parts can be assigned one by one, and the kernels that join them check no size."""
        state_size = self.autoencoder.state_size
        latent_dim = self.autoencoder.latent_dim
        critic_inputs = len(self.critic.basis.periodic)
        actor_inputs = len(self.actor.basis.periodic)
        wanted = (state_size, latent_dim, state_size if self.raw_actor else latent_dim)
        if (len(self.used), critic_inputs, actor_inputs) != wanted:
            raise ValueError(
                f"an autoencoder from {state_size} values to {latent_dim} does not fit a policy that reads "
                f"{len(self.used)}, with a critic of {critic_inputs} inputs and an actor of {actor_inputs}"
            )

    def _actor_encoder(self) -> Encoder:
        self._check_autoencoder_fits()
        return NO_ENCODER if self.raw_actor else self.autoencoder.encoder

    def actor_inputs(self, scaled: np.ndarray) -> np.ndarray:
        return scaled if self.raw_actor else self.critic_inputs(scaled)

    def critic_inputs(self, scaled: np.ndarray) -> np.ndarray:
        self._check_autoencoder_fits()
        return self.autoencoder.encode(scaled)

    def encode(self, observations: ArrayLike) -> np.ndarray:
        """The code of one observation, or a row for each of many.

        :param observations: as the env gives them
        """
        codes = self.critic_inputs(self.scale(observations))
        return codes[0] if np.shape(observations) == self.observation_space.shape else codes

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"autoencoder": self.autoencoder}
