"""An agent as one torch module, from the env's observation to the env's action."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from torch.distributions import Distribution

from agents.export.wrappers import Stage, stages_of
from agents.planning.tracking import TrajectoryController

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@contextlib.contextmanager
def unvalidated_distributions() -> Iterator[None]:
    """Torch's checks of a distribution's arguments branch on the data, which a graph cannot."""
    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


def _exportable_policy(agent: Any) -> BasePolicy:
    name = type(agent).__name__
    if isinstance(agent, TrajectoryController):
        raise TypeError(
            f"cannot export a {name}: it keeps a clock, and an export is a function of the observation "
            "alone. PlanImitation learns such a function from it"
        )
    policy = agent.policy if isinstance(agent, BaseAlgorithm) else agent
    if not isinstance(policy, BasePolicy):
        raise TypeError(f"export_policy takes an agent or its policy, got a {name}")
    for role in ("observation_space", "action_space"):
        if not isinstance(space := getattr(policy, role), ARRAY_SPACES):
            raise TypeError(f"cannot export {name}: its {role} is a {type(space).__name__}, not one array")
    inputs = inspect.signature(policy._predict).parameters
    if "lstm_states" in inputs:
        raise TypeError(f"cannot export {name}: it is recurrent, and an export keeps no memory")
    if "action_masks" in inputs:
        raise TypeError(f"cannot export {name}: it takes action masks, and an export has no input for them")
    for key, values in policy.state_dict().items():
        if th.is_tensor(values) and values.isnan().any():
            raise ValueError(f"cannot export {name}: {key} holds NaN")
    return policy


class Controller(th.nn.Module):
    """`forward` is what gets exported. `predict` is what it must agree with: the agent's own code."""

    def __init__(self, agent: Any) -> None:
        super().__init__()
        policy = _exportable_policy(agent)
        # An agent from `load_run` normalises in `predict`, which the stages do here.
        self.name, self._predict = type(agent).__name__, getattr(agent, "predict_normalised", agent.predict)
        self.action_space: Any = policy.action_space
        self._stages: list[Stage] = stages_of(agent) if isinstance(agent, BaseAlgorithm) else []
        self.input_space: Any = self._stages[0].space if self._stages else policy.observation_space
        latest = "_last_original_obs" if self._stages else "_last_obs"
        self.latest_observations: Any = getattr(agent, latest, None)
        self.stages = th.nn.Sequential(*self._stages)
        # Tracing leaves its symbols in a policy. `deepcopy` would refuse one that has just been trained.
        self.policy = cloudpickle.loads(cloudpickle.dumps(policy)).to("cpu", th.float32)
        self.eval()

    def forward(self, observation: th.Tensor) -> th.Tensor:
        """As `BasePolicy.predict` goes on from `_predict`."""
        space = self.action_space
        actions = self.policy._predict(self.stages(observation), deterministic=True)
        actions = actions.reshape(-1, *space.shape)
        if not isinstance(space, spaces.Box):
            return actions.long()
        low, high = (th.tensor(limit, dtype=th.float32) for limit in (space.low, space.high))
        if self.policy.squash_output:
            actions = low + 0.5 * (actions + 1.0) * (high - low)
        return th.clamp(actions.float(), low, high)

    def predict(self, observations: np.ndarray) -> np.ndarray:
        observations = observations.astype(self.input_space.dtype)
        for stage in self._stages:
            observations = stage.original(observations)
        with unvalidated_distributions():
            actions, memory = self._predict(observations, deterministic=True)
        if memory is not None:
            raise TypeError(f"cannot export {self.name}: it is recurrent, and an export keeps no memory")
        return actions
