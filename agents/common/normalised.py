"""An agent that takes raw observations, where SB3 leaves normalising them to the env."""

import copy
from typing import Any, Self

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from agents.common.observations import check_observation


class NormalisedAgent:
    """An SB3 agent together with its `VecNormalize`, whose statistics change only within `learn`.

    All that goes in or out is raw: `predict` takes what `get_env()` gives. Every other attribute and method
    is the agent's.

    :param agent: one whose env normalises observations. It stays in the attribute `agent`
    """

    agent: BaseAlgorithm
    _statistics_learn: bool  # a recipe may have fixed them

    def __init__(self, agent: BaseAlgorithm) -> None:
        vars(self)["agent"] = agent
        self._freeze_statistics()

    def __getattr__(self, name: str) -> Any:
        if name == "agent":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.agent, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.agent, name, value)

    @property
    def _normaliser(self) -> VecNormalize:
        normaliser = self.agent.get_vec_normalize_env()
        assert normaliser is not None
        return normaliser

    def _freeze_statistics(self) -> None:
        vars(self)["_statistics_learn"] = self._normaliser.training
        self._normaliser.training = False

    @property
    def env(self) -> VecEnv:
        """The env beneath the normalisation."""
        return self._normaliser.venv

    def get_env(self) -> VecEnv:
        """The env beneath the normalisation."""
        return self.env

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """Go on in another env.

        :param env: it gets the present normalisation, unless it has a `VecNormalize` of its own
        :param force_reset: whether the next `learn` starts new episodes
        """
        env = self.agent._wrap_env(env, self.agent.verbose)
        self._normaliser.training = self._statistics_learn
        if unwrap_vec_normalize(env) is None:
            normaliser = copy.deepcopy(self._normaliser)  # which leaves its env behind
            normaliser.set_venv(env)
            env = normaliser
        try:
            self.agent.set_env(env, force_reset)
        finally:
            self._freeze_statistics()

    def predict(self, observation: np.ndarray | dict[str, np.ndarray], *args: Any, **kwargs: Any) -> Any:
        """The action and the memory, as in SB3.

        :param observation: a raw one, or many
        :param args: `state`, `episode_start` and `deterministic`, as in SB3
        :param kwargs: the same by name
        """
        check_observation(observation)
        if not isinstance(observation, dict):
            observation = np.asarray(observation)
        # Before normalising, where NumPy would spread a single number over all the values.
        self.agent.policy.is_vectorized_observation(observation)
        return self.agent.predict(self._normaliser.normalize_obs(observation), *args, **kwargs)

    def predict_normalised(self, *args: Any, **kwargs: Any) -> Any:
        """The agent's own `predict`, for observations that you have normalised.

        :param args: those of `predict`
        :param kwargs: the same by name
        """
        return self.agent.predict(*args, **kwargs)

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """The agent's own `learn`. Callbacks see the plain agent, whose env normalises.

        :param args: those of SB3's `learn`
        :param kwargs: the same by name
        """
        self._normaliser.training = self._statistics_learn
        try:
            self.agent.learn(*args, **kwargs)
        finally:
            self._freeze_statistics()
        return self


def taking_raw_observations(agent: BaseAlgorithm) -> Any:
    """An agent whose env does not normalise observations comes back as it is."""
    normaliser = agent.get_vec_normalize_env()
    return NormalisedAgent(agent) if normaliser and normaliser.norm_obs else agent


def plain_agent(agent: Any) -> Any:
    """The SB3 agent within a `NormalisedAgent`. Anything else comes back as it is."""
    return agent.agent if isinstance(agent, NormalisedAgent) else agent
