"""Whatever `evaluate` takes as a policy, as a function from observations to actions."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from gymnasium.wrappers import NormalizeObservation
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecTransposeImage

from agents.common.normalised import plain_agent
from agents.common.wrappers import check_has_its_normalisers, trained_behind, wrapper_names


class PolicyFunction(Protocol):
    """From one observation to one action."""

    def __call__(self, observation: Any, /) -> ArrayLike: ...


Policy = PolicyPredictor | PolicyFunction


def as_batch_policy(policy: Any) -> Callable[[np.ndarray], np.ndarray]:
    """A deterministic function of many raw observations. Take a new one for each episode."""
    if not hasattr(policy, "predict") and not callable(policy):
        raise TypeError(f"the policy must be an agent or a function of an observation, got {policy!r}")
    if callable(getattr(policy, "reset", None)):
        policy.reset()
    if not hasattr(policy, "predict"):
        return lambda observations: np.array([policy(observation) for observation in observations])
    agent = plain_agent(policy)
    normaliser = agent.get_vec_normalize_env() if isinstance(agent, BaseAlgorithm) else None
    memory = None  # of a recurrent policy

    def act(observations: np.ndarray) -> np.ndarray:
        nonlocal memory
        inputs = normaliser.normalize_obs(observations) if normaliser else observations
        actions, memory = agent.predict(inputs, state=memory, deterministic=True)
        return actions

    return act


def as_controller(policy: Any, env: gym.Env) -> Callable[[Any], Any]:
    """As `as_batch_policy`, for one episode of one env."""
    env_name = env.spec.name if env.spec else "the env"
    provide_normalisation(policy, env)
    check_policy_fits(policy, env.observation_space, env.action_space, env_name)
    act = as_batch_policy(policy)

    def control(observation: Any) -> Any:
        actions = act(stacked(env.observation_space, [observation]))
        check_actions(actions, env.action_space, env_name)
        return actions[0]

    return control


def provide_normalisation(policy: Any, env: gym.Env | None) -> None:
    """See that an agent gets observations that are normalised as in its training, or refuse it.

    `as_batch_policy` applies its `VecNormalize`. A new `NormalizeObservation` around `env` gets the
    statistics of the one that the agent trains behind.
    """
    agent = plain_agent(policy)
    if not isinstance(agent, BaseAlgorithm):
        return
    name = NormalizeObservation.__name__
    normaliser = _find_normaliser(env)
    has_statistics = normaliser is not None and normaliser.obs_rms.count >= 1
    check_has_its_normalisers(agent, (name,) if has_statistics else ())
    if has_statistics or name not in (*trained_behind(agent), *wrapper_names(agent.env)):
        return
    if normaliser is None:
        raise ValueError(f"this agent is behind a {name}; pass wrapper={name}, which gets its statistics")
    assert agent.env is not None
    normaliser.obs_rms = copy.deepcopy(agent.env.env_method("get_wrapper_attr", "obs_rms", indices=0)[0])
    normaliser.update_running_mean = False


def _find_normaliser(env: gym.Env | None) -> NormalizeObservation | None:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, NormalizeObservation):
            return env
        env = env.env
    return None


def check_policy_fits(
    policy: Any, observation_space: gym.Space, action_space: gym.Space, env_id: str
) -> None:
    """Refuse a policy that has spaces, if they are not the env's."""
    for name, space in (("observation_space", observation_space), ("action_space", action_space)):
        policy_space = getattr(policy, name, space)
        if policy_space not in (space, _channels_first(space)):
            raise ValueError(
                f"the model is for another env: its {name} is {policy_space}, but {env_id} has {space}"
            )


def _channels_first(space: gym.Space) -> gym.Space:
    """As SB3 keeps a space that has images. Its `predict` takes them either way round."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict({key: _channels_first(part) for key, part in space.items()})
    if isinstance(space, gym.spaces.Box) and is_image_space(space):
        return space if is_image_space_channels_first(space) else VecTransposeImage.transpose_space(space)
    return space


def check_actions(actions: np.ndarray, space: gym.Space, env_id: str) -> None:
    """`actions` has a row for each env."""
    shape = np.shape(actions)[1:]
    if shape != space.shape:
        raise ValueError(f"the policy's action has shape {shape}, but {env_id} takes {space}")


def stacked(space: gym.Space, observations: list[Any]) -> Any:
    """Single observations as a batch."""
    empty: Any = create_empty_array(space, len(observations))
    return concatenate(space, observations, empty)
