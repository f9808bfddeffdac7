"""The actor and the critic as an SB3 policy.

Their weights are NumPy arrays, which `predict` and learning hand to kernels. `forward` reads the same arrays
in torch, so neither can be out of date.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from agents.common.observations import check_observation
from agents.ngnet import torch_actor
from agents.ngnet.acting import Actor, act_all
from agents.ngnet.inputs import NO_ENCODER, Encoder, scale_all
from agents.ngnet.network import NGnet
from agents.ngnet.ranges import Inputs, checked_periodic, checked_ranges

_OPTIONAL = ("periodic", "used", "normalisation")  # the first release stored none of these


class NGnetPolicy(BasePolicy):
    """`units` are the keyword arguments of `NGnet`. `noise` is the size of the exploration noise."""

    observation_space: spaces.Box
    action_space: spaces.Box
    placement: th.Tensor  # empty; `to` sets its device and precision, and `forward` computes in those

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        periodic: Any,
        noise: float,
        **units: Any,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.n_inputs, self.n_actions = spaces.flatdim(observation_space), spaces.flatdim(action_space)
        self.periodic = checked_periodic(periodic, self.n_inputs)
        self.used = np.arange(self.n_inputs)  # the inputs that the networks read
        self.ranges = np.tile([-1.0, 1.0], (self.n_inputs, 1))  # until they are known
        # The mean and the deviation that a normalising wrapper has taken out. `ranges` are from before that.
        self.normalisation = np.array([np.zeros(self.n_inputs), np.ones(self.n_inputs)])
        self.noise = float(noise)
        # `predict`'s own, so that calling it cannot change training. None is NumPy's global one.
        self.rng: np.random.Generator | None = None
        self._units = units
        self._settings = {"periodic": self.periodic.tolist(), "noise": noise, **units}
        self._build(**units)
        self.register_buffer("placement", th.empty(0), persistent=False)

    @property
    def device(self) -> th.device:
        return self.placement.device

    def _build(self, **units: Any) -> None:
        self.actor = NGnet(self.periodic[self.used], self.n_actions, **units)
        self.critic = NGnet(self.periodic[self.used], 1, **units)

    @property
    def needs_every_input(self) -> bool:
        """Whether the grid has a count for each."""
        return np.ndim(self._units.get("grid", "auto")) > 0

    def use_inputs(self, inputs: Inputs) -> None:
        """Read these from now on. Networks that were built for others start afresh."""
        self.ranges = checked_ranges(inputs.ranges, self.n_inputs)
        if not (np.array_equal(inputs.periodic, self.periodic) and np.array_equal(inputs.used, self.used)):
            if not np.isin(inputs.used, np.arange(self.n_inputs)).all():
                raise ValueError(f"inputs {inputs.used} do not fit an observation of {self.n_inputs} values")
            self.periodic, self.used = checked_periodic(inputs.periodic, self.n_inputs), inputs.used
            self._build(**self._units)

    def _actor_encoder(self) -> Encoder:
        return NO_ENCODER

    def actor_inputs(self, scaled: np.ndarray) -> np.ndarray:
        return scaled

    def critic_inputs(self, scaled: np.ndarray) -> np.ndarray:
        return scaled

    def scale(self, observations: Any) -> np.ndarray:
        """A row for each observation, with its usual range at [-1, 1]."""
        return self.scale_rows(self._rows(observations))

    def scale_rows(self, rows: np.ndarray) -> np.ndarray:
        """The same, for flat observations whose normalisation is undone already."""
        if not np.isfinite(rows).all():
            raise ValueError("an observation is NaN or infinite")
        scaled = np.empty((len(rows), len(self.used)))
        scale_all(self.ranges, self.used, rows.reshape(len(rows), self.n_inputs), scaled)
        return scaled

    def value(self, observations: Any) -> np.ndarray:
        """Equation 11: the critic's estimate for each observation."""
        return self.critic(self.critic_inputs(self.scale(observations)))[:, 0]

    def compiled_actor(self) -> Actor:
        """A view of the current weights for the kernels; take a new one after each update."""
        encoder, basis = self._actor_encoder(), self.actor.basis
        bounds = np.array([self.action_space.low.ravel(), self.action_space.high.ravel()], np.float64)
        work = np.empty((4, max(self.n_inputs, *basis.shape, *encoder.first.shape, *encoder.second.shape)))
        return Actor(self.ranges, self.used, encoder, basis, self.actor.weights, bounds, work)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        check_observation(observation)
        rows = self._rows(observation)
        shape = (len(rows), self.n_actions)
        noise = (
            np.zeros(shape) if deterministic else self.noise * (self.rng or np.random).standard_normal(shape)
        )
        actions = np.empty(shape, np.float32)
        act_all(self.compiled_actor(), rows, noise, actions)
        batch = () if np.shape(observation) == self.observation_space.shape else (len(rows),)
        return actions.reshape(*batch, *self.action_space.shape).astype(self.action_space.dtype), state

    def forward(self, observation: th.Tensor, deterministic: bool = True) -> th.Tensor:
        """The actions for a batch of observations, or the action for one."""
        rows = observation.to(self.placement.dtype).reshape(-1, self.n_inputs)
        mean, deviation = (torch_actor.constant(row, rows) for row in self.normalisation)
        noise = None if deterministic else self.noise * th.randn(rows.shape[0], self.n_actions).to(rows)
        actions = torch_actor.act(self.compiled_actor(), rows * deviation + mean, noise)
        batch = () if observation.dim() == len(self.observation_space.shape) else (-1,)
        return actions.reshape((*batch, *self.action_space.shape))

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return self(observation, deterministic)

    def _rows(self, observations: Any) -> np.ndarray:
        array, shape = np.array(observations, np.float32, order="C"), self.observation_space.shape
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"an observation must have shape {shape}, got shape {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError("an observation is NaN or infinite")
        mean, deviation = self.normalisation
        return (array.reshape(-1, self.n_inputs) * deviation + mean).astype(np.float32)

    def _parts(self) -> dict[str, Any]:
        """Whatever has `arrays` and `set_arrays`."""
        return {"actor": self.actor, "critic": self.critic}

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.array(getattr(self, name)) for name in ("ranges", "noise", *_OPTIONAL)}
        for prefix, part in self._parts().items():
            arrays |= {f"{prefix}.{name}": array for name, array in part.arrays().items()}
        return arrays

    # Torch calls these two for `state_dict` and `load_state_dict`, also of a module that holds this one.

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update(
            {prefix + name: th.asarray(array.copy()) for name, array in self._arrays().items()}
        )

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        given = {key.removeprefix(prefix): state_dict[key] for key in state_dict if key.startswith(prefix)}
        own = self._arrays()
        missing_keys += [prefix + name for name in own if name not in given and name not in _OPTIONAL]
        unexpected_keys += [prefix + name for name in given if name not in own]
        arrays = own | {name: given[name].detach().cpu().numpy() for name in own if name in given}
        self._set_arrays({name: np.array(array, np.float64) for name, array in arrays.items()})

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Another policy's parameters are refused before any is taken."""
        if strict and (odd := sorted((set(self._arrays()) ^ set(state_dict)) - set(_OPTIONAL))):
            raise ValueError(f"the parameters do not fit this policy: {', '.join(odd)}")
        return super().load_state_dict(state_dict, strict, assign)

    def _set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.use_inputs(Inputs(arrays["ranges"], arrays["periodic"].astype(bool), arrays["used"].astype(int)))
        self.normalisation, self.noise = arrays["normalisation"], float(arrays["noise"])
        for prefix, part in self._parts().items():
            part.set_arrays(**{name: arrays[f"{prefix}.{name}"] for name in part.arrays()})

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            **self._settings,
        }
