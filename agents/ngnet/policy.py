"""The actor and the critic as an SB3 policy.

Their weights are NumPy arrays, which `predict` and learning hand to kernels. `forward` reads the same arrays
in torch, so neither can be out of date.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy

from agents.common.observations import check_observation
from agents.common.settings import same_setting
from agents.ngnet import torch_actor
from agents.ngnet.acting import Actor, act_all
from agents.ngnet.basis import Basis
from agents.ngnet.inputs import NO_ENCODER, Encoder, scale_all, undo_normalisation
from agents.ngnet.network import NGnet
from agents.ngnet.ranges import Inputs, checked_periodic, checked_ranges, checked_used

_OPTIONAL = ("periodic", "used", "normalisation")  # the first release stored none of these


class NGnetPolicy(BasePolicy):
    """The two networks of `NGnetActorCritic`, as `actor` and `critic`, and the scaling of their inputs.

    :param observation_space: the env's
    :param action_space: the env's
    :param periodic: for each observed value, whether its range wraps around
    :param noise: the exploration noise's standard deviation, before the sigmoid
    :param units: `grid`, `width`, `spacing` and `max_units`, as `NGnetActorCritic` takes them
    """

    observation_space: spaces.Box
    action_space: spaces.Box
    placement: th.Tensor  # empty; `to` sets its device and precision, and `forward` computes in those

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        periodic: Sequence[bool] | np.ndarray,
        noise: float,
        **units: Any,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.n_inputs = spaces.flatdim(observation_space)
        self.n_actions = spaces.flatdim(action_space)
        self.periodic = checked_periodic(periodic, self.n_inputs)
        self.used = np.arange(self.n_inputs)  # the places of the observed values that the networks read
        self.ranges = np.tile([-1.0, 1.0], (self.n_inputs, 1))  # until they are known
        self.normalisation = np.array([np.zeros(self.n_inputs), np.ones(self.n_inputs)])
        self.noise = float(noise)
        # For `predict` alone, so that calling it cannot change training. None is NumPy's global generator.
        self.rng: np.random.Generator | None = None
        self._action_bounds = np.array([action_space.low.ravel(), action_space.high.ravel()], np.float64)
        self._units = units
        self._settings = {"periodic": self.periodic.tolist(), "noise": noise, **units}
        self._build(**units)
        self._built_layout = self._layout()
        self.register_buffer("placement", th.empty(0), persistent=False)

    def _build(self, **units: Any) -> None:
        self.actor = NGnet(self.periodic[self.used], self.n_actions, **units)
        self.critic = NGnet(self.periodic[self.used], 1, **units)

    @property
    def device(self) -> th.device:
        """Where `forward` computes."""
        return self.placement.device

    @property
    def is_trained(self) -> bool:
        """Whether the actor has learned anything."""
        return bool(self.actor.weights.any())

    # The inputs

    @property
    def ranges(self) -> np.ndarray:
        """(low, high) for each observed value, as it is before any normalising wrapper."""
        return self._ranges

    @ranges.setter
    def ranges(self, ranges: ArrayLike) -> None:
        self._ranges = checked_ranges(ranges, self.n_inputs)

    @property
    def normalisation(self) -> np.ndarray:
        """Two rows: the mean and the deviation that a normalising wrapper has taken out of each value."""
        return self._normalisation

    @normalisation.setter
    def normalisation(self, normalisation: ArrayLike) -> None:
        array = np.array(normalisation, np.float64)
        if array.shape != (2, self.n_inputs) or not np.isfinite(array).all():
            raise ValueError(f"normalisation must be two rows of {self.n_inputs} finite numbers, got {array}")
        self._normalisation = array

    @property
    def inputs(self) -> Inputs:
        """What the networks read now."""
        return Inputs(self.ranges, self.periodic, self.used)

    @property
    def needs_every_input(self) -> bool:
        """Whether `grid` has a count for each observed value, so that none may be left out."""
        return np.ndim(self._units.get("grid", "auto")) > 0

    def use_inputs(self, inputs: Inputs) -> None:
        """Read these inputs from now on. Networks that were built for others start afresh.

        :param inputs: the range of each observed value, whether it is periodic, and which values are read
        """
        ranges = checked_ranges(inputs.ranges, self.n_inputs)
        periodic = checked_periodic(inputs.periodic, self.n_inputs)
        used = checked_used(inputs.used, self.n_inputs)
        if self.needs_every_input and len(used) != self.n_inputs:
            raise ValueError(f"the used inputs {used} do not fit a grid with {self.n_inputs} counts")
        self.ranges = ranges
        self.periodic = periodic
        self.used = used
        if self._layout() != self._built_layout:
            self._build(**self._units)
            self._built_layout = self._layout()

    def scale(self, observations: ArrayLike) -> np.ndarray:
        """A row for each observation, of the values that the networks read, each with its range at [-1, 1].

        :param observations: one observation or many, as the wrapped env gives them
        """
        return self.scale_rows(self._rows(observations))

    def scale_rows(self, rows: np.ndarray) -> np.ndarray:
        """As `scale`, for the algorithm.

        :param rows: flat and finite observations, whose normalisation is undone already
        """
        self._check_layout()
        scaled = np.empty((len(rows), len(self.used)))
        scale_all(
            self.ranges, np.asarray(self.used, np.int64), rows.reshape(len(rows), self.n_inputs), scaled
        )
        return scaled

    def _rows(self, observations: ArrayLike) -> np.ndarray:
        """A checked, flat row for each observation, with its normalisation undone."""
        try:
            array = np.array(observations, np.float32, order="C")
        except (TypeError, ValueError):
            check_observation(observations)  # it may know what the mistake is
            raise
        check_observation(array)
        shape = self.observation_space.shape
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"an observation must have shape {shape}, got shape {array.shape}")
        rows = array.reshape(-1, self.n_inputs)
        undo_normalisation(self._normalisation, rows)
        return rows

    def actor_inputs(self, scaled: np.ndarray) -> np.ndarray:
        """What the actor's units read. A subclass may put an encoder here.

        :param scaled: rows that `scale` gave
        """
        return scaled

    def critic_inputs(self, scaled: np.ndarray) -> np.ndarray:
        """What the critic's units read. A subclass may put an encoder here.

        :param scaled: rows that `scale` gave
        """
        return scaled

    def _actor_encoder(self) -> Encoder:
        """`actor_inputs`, for the kernels."""
        return NO_ENCODER

    # Sizes. Kernels check no index, so whatever can be assigned is checked before it reaches one.

    def _layout(self) -> dict[str, Any]:
        """What is fixed when the networks are built. Loading a model builds these again, and no others."""
        return {
            "used": np.asarray(self.used).tolist(),
            "periodic": np.asarray(self.periodic).tolist(),
            "action_space": self.action_space,
            "actor or its basis": self.actor.layout(),
            "critic or its basis": self.critic.layout(),
        }

    def _check_layout(self) -> None:
        layout = self._layout()
        if layout == self._built_layout:
            return
        changed = [name for name in layout if layout[name] != self._built_layout[name]]
        raise ValueError(
            f"the policy was built for another {' and '.join(changed)}: put that back, or make a new agent"
        )

    def check_sizes(self) -> None:
        """Raise an error if something was assigned that does not fit the rest of the policy."""
        self.compiled_actor()
        self.critic.check_sizes()

    def check_replaceable_by(self, other: BasePolicy) -> None:
        """Raise an error unless an agent that was built with this policy can learn and save with `other`.

        :param other: the policy that would take this one's place
        """
        if type(other) is not type(self):
            raise TypeError(f"the agent's policy must be of type {type(self).__name__}, got {type(other)}")
        if other.observation_space.shape != self.observation_space.shape:
            raise ValueError(f"that policy is for another observation_space: {other.observation_space}")
        if other.action_space != self.action_space:
            raise ValueError(f"that policy is for another action_space: {other.action_space}")
        for name in self._units | other._units:
            present = self._units.get(name)
            offered = other._units.get(name)
            if not same_setting(present, offered):
                raise ValueError(
                    f"that policy has {name}={offered!r}, but the agent was built with {name}={present!r}"
                )

    # Values and actions

    def value(self, observations: ArrayLike) -> np.ndarray:
        """Equation 11: the critic's estimate for each observation.

        :param observations: one observation or many, as the wrapped env gives them
        """
        return self.critic(self.critic_inputs(self.scale(observations)))[:, 0]

    def compiled_actor(self) -> Actor:
        """The actor as the kernels take it. It is out of date once anything is assigned, as in an update."""
        self.actor.check_sizes()
        self._check_layout()
        periodic, counts, centres, spacing, width = self.actor.basis
        encoder = self._actor_encoder()
        encoder.check_sizes(len(self.used), len(periodic))

        # The arrays that hold indices are copied, so that they stay as they were checked.
        used = np.array(self.used, np.int64)
        basis = Basis(periodic, counts.copy(), centres, spacing, width)
        weights = self.actor.weights
        widest = max(len(used), *weights.shape, *encoder.first.shape, *encoder.second.shape)
        work = np.empty((4, widest))
        return Actor(self._ranges, used, encoder, basis, weights, self._action_bounds, work)

    def predict(  # type: ignore[override]
        self,
        observation: ArrayLike,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Equation 14: the action for one observation, or for each of many.

        :param observation: as the wrapped env gives it
        :param state: returned as it is, since this policy has no memory
        :param episode_start: not used
        :param deterministic: whether to leave out the exploration noise
        :return: the action or actions, and `state`
        """
        rows = self._rows(observation)
        shape = (len(rows), self.n_actions)
        if deterministic:
            noise = np.zeros(shape)
        else:
            rng = self.rng or np.random
            noise = self.noise * rng.standard_normal(shape)
        actions = np.empty(shape, np.float32)
        act_all(self.compiled_actor(), rows, noise, actions)
        actions = actions.astype(self.action_space.dtype, copy=False)
        if np.shape(observation) == self.observation_space.shape:
            return actions.reshape(self.action_space.shape), state
        return actions.reshape(len(rows), *self.action_space.shape), state

    def forward(self, observation: th.Tensor, deterministic: bool = True) -> th.Tensor:
        """The actions of `predict`, computed in torch so that they can be traced and differentiated.

        :param observation: one observation, or a batch
        :param deterministic: whether to leave out the exploration noise
        """
        rows = observation.to(self.placement.dtype).reshape(-1, self.n_inputs)
        mean = torch_actor.constant(self.normalisation[0], rows)
        deviation = torch_actor.constant(self.normalisation[1], rows)
        noise = None if deterministic else self.noise * th.randn(rows.shape[0], self.n_actions).to(rows)
        actions = torch_actor.act(self.compiled_actor(), rows * deviation + mean, noise)
        is_single = observation.dim() == len(self.observation_space.shape)
        batch = () if is_single else (-1,)
        return actions.reshape((*batch, *self.action_space.shape))

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return self(observation, deterministic)

    # Saving and loading

    def _parts(self) -> dict[str, Any]:
        """Whatever has `arrays` and `set_arrays`."""
        return {"actor": self.actor, "critic": self.critic}

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.array(getattr(self, name)) for name in ("ranges", "noise", *_OPTIONAL)}
        for prefix, part in self._parts().items():
            for name, array in part.arrays().items():
                arrays[f"{prefix}.{name}"] = array
        return arrays

    def _set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.use_inputs(Inputs(arrays["ranges"], arrays["periodic"].astype(bool), arrays["used"].astype(int)))
        self.normalisation = arrays["normalisation"]
        self.noise = float(arrays["noise"])
        for prefix, part in self._parts().items():
            part.set_arrays(**{name: arrays[f"{prefix}.{name}"] for name in part.arrays()})

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Torch calls this for `state_dict`, also that of a module which holds this one."""
        self.check_sizes()  # or the file would not load
        for name, array in self._arrays().items():
            destination[prefix + name] = th.asarray(array.copy())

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
        """Torch calls this for `load_state_dict`, also that of a module which holds this one."""
        given = {key.removeprefix(prefix): state_dict[key] for key in state_dict if key.startswith(prefix)}
        present = self._arrays()
        missing_keys += [prefix + name for name in present if name not in given and name not in _OPTIONAL]
        unexpected_keys += [prefix + name for name in given if name not in present]
        arrays = {}
        for name in present:
            array = given[name].detach().cpu().numpy() if name in given else present[name]
            arrays[name] = np.array(array, np.float64)
        try:
            self._set_arrays(arrays)
        except (TypeError, ValueError):
            self._set_arrays(present)  # some may have been taken before one was refused
            raise

    def load_state_dict(
        self, state_dict: Mapping[str, th.Tensor], strict: bool = True, assign: bool = False
    ) -> Any:
        """Take another policy's parameters. If they do not fit, none is taken.

        :param state_dict: what `state_dict` gave
        :param strict: whether it must have exactly this policy's keys
        :param assign: as in torch; the arrays are copied either way
        """
        unmatched = (set(self._arrays()) ^ set(state_dict)) - set(_OPTIONAL)
        if strict and unmatched:
            raise ValueError(f"the parameters do not fit this policy: {', '.join(sorted(unmatched))}")
        return super().load_state_dict(state_dict, strict, assign)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            **self._settings,
        }
