"""What lies between an env's observation and its agent: each wrapper goes inside, or is refused by name."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    VecTransposeImage,
)

_CHANGING = (gym.ObservationWrapper, gym.ActionWrapper, FrameStackObservation)
_OTHERWISE = "Export agent.policy, and do that wrapper's work around the file"


class Stage(th.nn.Module):
    """A wrapper's work on a batch of observations from `space`."""

    space: Any

    def original(self, observations: np.ndarray) -> np.ndarray:
        """The same in NumPy, as the wrapper does it."""
        raise NotImplementedError


class Normalise(Stage):
    def __init__(self, space: gym.Space, statistics: Any, epsilon: float, limit: float = math.inf) -> None:
        super().__init__()
        self.space, self.limit = space, float(limit)
        self.mean, self.deviation = np.array(statistics.mean, float), np.sqrt(statistics.var + epsilon)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        # A mean that is large beside its deviation has more digits than one float32 holds.
        coarse = self.mean.astype(np.float32)
        parts = coarse, self.mean - coarse, self.deviation
        coarse_mean, fine_mean, deviation = (th.tensor(part, dtype=th.float32) for part in parts)
        return ((observations - coarse_mean - fine_mean) / deviation).clamp(-self.limit, self.limit)

    def original(self, observations: np.ndarray) -> np.ndarray:
        return ((observations - self.mean) / self.deviation).clip(-self.limit, self.limit).astype(np.float32)


class ChannelsFirst(Stage):
    def __init__(self, space: gym.Space) -> None:
        super().__init__()
        self.space = space

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return observations.permute(0, 3, 1, 2)

    def original(self, observations: np.ndarray) -> np.ndarray:
        return VecTransposeImage.transpose_image(observations)


def stages_of(agent: BaseAlgorithm) -> list[Stage]:
    """From the env outwards."""
    # SB3 notes `_last_original_obs` only behind a `VecNormalize`, unless the agent is off-policy.
    was_normalised = agent._last_original_obs is not None and not isinstance(agent, OffPolicyAlgorithm)
    if was_normalised and agent.get_vec_normalize_env() is None:
        raise ValueError(
            f"this {type(agent).__name__} was trained behind a VecNormalize, whose statistics a model file "
            "lacks. Load it with env=VecNormalize.load(...), or export agent.policy to do without them"
        )
    stages: list[Stage] = []
    for wrapper, inner in _wrappers(agent.env):
        space = inner.observation_space
        if type(wrapper) is VecNormalize:
            if wrapper.norm_obs:
                stages.insert(0, Normalise(space, wrapper.obs_rms, wrapper.epsilon, wrapper.clip_obs))
        elif type(wrapper) is NormalizeObservation:
            stages.insert(0, Normalise(space, wrapper.obs_rms, wrapper.epsilon))
        elif type(wrapper) is VecTransposeImage:
            if not wrapper.skip:
                stages.insert(0, ChannelsFirst(space))
        elif changed := _what_it_changes(wrapper, inner):
            raise ValueError(
                f"cannot export {type(wrapper).__name__}, which changes the {changed}. {_OTHERWISE}"
            )
    return stages


def _wrappers(env: Any) -> Iterator[tuple[Any, Any]]:
    """Each wrapper with the env that it wraps, from the agent inwards. The first env stands for all."""
    while isinstance(env, VecEnvWrapper):
        yield env, env.venv
        env = env.venv
    if isinstance(env, DummyVecEnv):
        env = env.envs[0]
        while isinstance(env, gym.Wrapper):
            yield env, env.env
            env = env.env
    elif isinstance(env, VecEnv) and any(env.env_is_wrapped(kind, 0)[0] for kind in _CHANGING):  # type: ignore[type-abstract]
        raise ValueError(
            f"cannot export a wrapper that changes observations or actions inside a {type(env).__name__}: "
            f"{env.env_method('__str__', indices=0)[0]}. {_OTHERWISE}"
        )


def _what_it_changes(wrapper: Any, inner: Any) -> str | None:
    if isinstance(wrapper, gym.ActionWrapper) or wrapper.action_space != inner.action_space:
        return "actions"
    if (
        isinstance(wrapper, (*_CHANGING, VecNormalize))
        or wrapper.observation_space != inner.observation_space
    ):
        return "observations"
    is_a_librarys = type(wrapper).__module__.startswith(("gymnasium.", "stable_baselines3.", "agents."))
    return None if is_a_librarys or _passes_observations_on(wrapper, inner) else "observations"


class _StillEnv(gym.Env):
    """Always gives the same observation."""

    def __init__(self, like: Any) -> None:
        self.observation_space, self.action_space = copy.deepcopy((like.observation_space, like.action_space))
        self.observation_space.seed(0)
        self.observation = self.observation_space.sample()

    def reset(self, **kwargs: Any) -> Any:
        return self.observation.copy(), {}

    def step(self, action: Any) -> Any:
        return self.observation.copy(), 0.0, False, False, {}


def _passes_observations_on(wrapper: Any, inner: Any) -> bool:
    """Tried on a copy of the wrapper around a stand-in, since the env itself may be a real rig."""
    still, count = _StillEnv(inner), inner.num_envs if isinstance(inner, VecEnv) else 0
    stand_in = DummyVecEnv([lambda: _StillEnv(inner)] * count) if count else still
    action, trial = still.action_space.sample(), object.__new__(type(wrapper))
    # `deepcopy` loses its way in a `VecEnvWrapper` itself, and in the table that it keeps of its class.
    own = {name: value for name, value in vars(wrapper).items() if name != "class_attributes"}
    try:
        vars(trial).update(vars(wrapper) | copy.deepcopy(own, {id(inner): stand_in, id(wrapper): trial}))
        trial.reset()
        observation = trial.step(np.array([action] * count) if count else action)[0]
    except Exception:  # it needs more of its env than a stand-in has; its spaces are all that we know
        return True
    return np.allclose(observation, still.observation)
