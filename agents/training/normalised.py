"""An agent that normalises observations itself, where SB3 leaves that to the env."""

import copy
import functools
from typing import Any, Self

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_normalize

from agents.common.observations import refuse_result_of_reset


class Normalising(BaseAlgorithm):
    """Goes before an algorithm's class. `predict` takes raw observations, and the statistics stand still.

    Within `learn` it is the plain algorithm again, since that and its callbacks normalise by themselves.
    """

    _learning = False
    _statistics_learn = True  # the recipe may have fixed them

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        normaliser = self.get_vec_normalize_env()
        if normaliser and not self._learning and not _is_latest_of(normaliser, observation):
            observation = normaliser.normalize_obs(self._checked(observation))
        return self.predict_normalised(observation, *args, **kwargs)

    def predict_normalised(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        """The algorithm's own `predict`."""
        return super().predict(observation, *args, **kwargs)

    def _checked(self, observation: Any) -> Any:
        """Before normalising, where NumPy would spread a single number over all the values."""
        refuse_result_of_reset(observation)
        observation = observation if isinstance(observation, dict) else np.asarray(observation)
        self.policy.is_vectorized_observation(observation)
        return observation

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        self._set_learning(True)
        try:
            return super().learn(*args, **kwargs)  # type: ignore[safe-super]
        finally:
            self._set_learning(False)

    def _set_learning(self, learning: bool) -> None:
        self._learning = learning
        if normaliser := self.get_vec_normalize_env():
            normaliser.training = learning and self._statistics_learn

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """An env that has no normalisation gets ours."""
        env, normaliser = self._wrap_env(env, self.verbose), self.get_vec_normalize_env()
        if own := unwrap_vec_normalize(env):
            self._statistics_learn = self._statistics_learn if own is normaliser else own.training
        elif normaliser:
            normaliser = copy.deepcopy(normaliser)  # which leaves its env behind
            normaliser.set_venv(env)
            env = normaliser
        super().set_env(env, force_reset)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_learning", "_statistics_learn"]


def _is_latest_of(normaliser: VecNormalize, observation: Any) -> bool:
    """Whether it has just come from the agent's own env, as in `evaluate_policy(agent, agent.get_env())`."""
    raw = vars(normaliser).get("old_obs")
    return raw is not None and data_equivalence(observation, normaliser.normalize_obs(raw), exact=True)


@functools.cache
def _normalising(algorithm: type[BaseAlgorithm]) -> type[Normalising]:
    return type(algorithm.__name__, (Normalising, algorithm), {})


def take_raw_observations(agent: Any) -> None:
    """An agent whose env does not normalise observations stays as it is."""
    normaliser = agent.get_vec_normalize_env()
    if normaliser and normaliser.norm_obs:
        agent.__class__ = _normalising(agent.__class__)
        agent._statistics_learn = normaliser.training
        agent._set_learning(False)
