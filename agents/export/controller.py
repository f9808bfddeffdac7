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

from agents.export.wrappers import HARMLESS, Carried, carry_wrappers
from agents.planning.tracking import TrajectoryController

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@contextlib.contextmanager
def unvalidated_distributions() -> Iterator[None]:
    """Torch's checks of a distribution's arguments branch on the data, which a graph cannot."""
    was_validating = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_validating)


def _exportable_policy(agent: object) -> BasePolicy:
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
        space = getattr(policy, role)
        if not isinstance(space, ARRAY_SPACES):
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

    def __init__(self, agent: BaseAlgorithm | BasePolicy, harmless: frozenset[str] = HARMLESS) -> None:
        super().__init__()
        policy = _exportable_policy(agent)
        carried = carry_wrappers(agent, harmless) if isinstance(agent, BaseAlgorithm) else Carried([], 1)
        stages = carried.stages
        self.name = type(agent).__name__
        self.repeats = carried.repeats  # steps of the env for which the wrappers hold each action
        self.input_space: Any = stages[0].space if stages else policy.observation_space
        self.action_space: Any = policy.action_space
        self.latest_observations: Any = getattr(agent, "_last_original_obs" if stages else "_last_obs", None)
        self.stages: Any = th.nn.Sequential(*stages)
        # Tracing leaves its symbols in a policy. `deepcopy` would refuse one that has just been trained.
        self.policy = cloudpickle.loads(cloudpickle.dumps(policy)).to("cpu", th.float32)
        self._agent_predict = agent.predict
        self.eval()

    def forward(self, observation: th.Tensor) -> th.Tensor:
        """The policy's `_predict`, and then what `BasePolicy.predict` does with its result."""
        space = self.action_space
        actions = self.policy._predict(self.stages(observation), deterministic=True)
        actions = actions.reshape(-1, *space.shape)
        if not isinstance(space, spaces.Box):
            return actions.long()
        low = th.tensor(space.low, dtype=th.float32)
        high = th.tensor(space.high, dtype=th.float32)
        if self.policy.squash_output:
            actions = low + 0.5 * (actions + 1.0) * (high - low)
        return th.clamp(actions.float(), low, high)

    def predict(self, observations: np.ndarray) -> np.ndarray:
        """The agent's actions for a batch of the env's observations."""
        observations = observations.astype(self.input_space.dtype)
        for stage in self.stages:
            observations = stage.in_numpy(observations)
        with unvalidated_distributions():
            actions, memory = self._agent_predict(observations, deterministic=True)
        if memory is not None:
            raise TypeError(f"cannot export {self.name}: it is recurrent, and an export keeps no memory")
        return actions
