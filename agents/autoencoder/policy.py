"""The NGnet policy with an autoencoder before its critic, and perhaps before its actor."""

import functools
from typing import Any

import numpy as np
import torch as th

from agents.autoencoder.network import Autoencoder
from agents.ngnet.inputs import NO_ENCODER, Encoder
from agents.ngnet.network import Grid, NGnet
from agents.ngnet.policy import NGnetPolicy


class AEPolicy(NGnetPolicy):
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
        periodic, rng = self.periodic[self.used], np.random.default_rng(self._encoder_seed)
        self.autoencoder = Autoencoder(periodic & trig, latent_dim, hidden_units, rng)
        code = np.zeros(latent_dim, bool)
        self.critic = NGnet(code, 1, code_grid, **units)
        actor_periodic, actor_grid = (periodic, grid) if raw_actor else (code, code_grid)
        self.actor = NGnet(actor_periodic, self.n_actions, actor_grid, **units)

    def _actor_encoder(self) -> Encoder:
        return NO_ENCODER if self.raw_actor else self.autoencoder.encoder

    def actor_inputs(self, scaled: np.ndarray) -> np.ndarray:
        return scaled if self.raw_actor else self.critic_inputs(scaled)

    def critic_inputs(self, scaled: np.ndarray) -> np.ndarray:
        return self.autoencoder.encode(scaled)

    def encode(self, observations: Any) -> np.ndarray:
        """The code of one observation, or of each of many."""
        codes = self.critic_inputs(self.scale(observations))
        return codes[0] if np.shape(observations) == self.observation_space.shape else codes

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"autoencoder": self.autoencoder}
