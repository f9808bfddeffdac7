"""A trained encoder as an observation wrapper, for any other agent."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from agents.autoencoder.algorithm import AEStateWrapper
from agents.encoded.agent import EncodedAgent


class EncodedObservation(gym.ObservationWrapper):
    """Shows an agent's code in place of each observation.

    It keeps a copy of the encoder, which further training leaves alone.

    :param env: an env with the observations that the agent was built for
    :param agent: an `AEActorCritic` or an `EncodedAgent`
    """

    def __init__(self, env: gym.Env, agent: AEStateWrapper) -> None:
        if env.observation_space != agent.observation_space:
            raise ValueError(f"the encoder reads {agent.observation_space}, not {env.observation_space}")
        super().__init__(env)
        if isinstance(agent, EncodedAgent):  # without the inner policy, which torch may be unable to copy
            self._policy: Any = copy.deepcopy(agent.policy, {id(agent.policy.inner): None})
            self.observation_space = agent.policy.coder.code_space
        else:
            self._policy = copy.deepcopy(agent.policy)
            self.observation_space = gym.spaces.Box(-1.0, 1.0, (agent.latent_dim,), np.float32)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        """The code of one observation.

        :param observation: the wrapped env's
        """
        return self._policy.encode(observation).astype(np.float32)
