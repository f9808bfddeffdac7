"""The replay buffer of an off-policy agent behind an encoder."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from agents.encoded.encoder import ObservationEncoder
from agents.encoded.vec_env import EncodedVecEnv


class EncodingReplayBuffer:
    """Stores raw observations, and encodes each sample as it is drawn, so that no code is out of date.

    :param raw: the buffer that holds the transitions. Its attributes can be read on this one
    :param coder: the encoder
    :param env: where new transitions come from; None while the agent has no env
    """

    def __init__(self, raw: ReplayBuffer, coder: ObservationEncoder, env: EncodedVecEnv | None) -> None:
        self.raw = raw
        self.coder = coder
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "raw":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.raw, name)

    def add(
        self,
        _codes: np.ndarray,
        _next_codes: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        """Store the env's latest step. The agent knows only its codes, so the env gives the observations."""
        assert self.env is not None
        if self.env.normaliser:
            rewards = self.env.normaliser.get_original_reward()
        observations, next_observations = self.env.raw_transition()
        self.raw.add(observations, next_observations, actions, rewards, dones, infos)

    def sample(self, batch_size: int, env: None = None) -> ReplayBufferSamples:
        samples = self.raw.sample(batch_size, self.env.normaliser if self.env else None)
        observations = np.concatenate([samples.observations.numpy(), samples.next_observations.numpy()])
        codes, next_codes = th.from_numpy(self.coder.encode(observations)).chunk(2)
        return samples._replace(observations=codes, next_observations=next_codes)


def make_raw_buffer(agent: OffPolicyAlgorithm, observation_space: spaces.Space) -> ReplayBuffer:
    """An empty buffer with the agent's settings, for raw observations."""
    assert agent.replay_buffer_class is not None
    return agent.replay_buffer_class(
        agent.buffer_size,
        observation_space,
        agent.action_space,
        device="cpu",
        n_envs=agent.n_envs,
        optimize_memory_usage=agent.optimize_memory_usage,
        **agent.replay_buffer_kwargs,
    )


def check_buffer_fits(buffer: object, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse another env's buffer, and a buffer of codes."""
    if not isinstance(buffer, ReplayBuffer):
        raise TypeError(f"replay_buffer must be a ReplayBuffer, got {type(buffer).__name__}")
    for wanted, found in ((observation_space, buffer.observation_space), (action_space, buffer.action_space)):
        if found != wanted:
            raise ValueError(f"the replay buffer must hold {wanted}, but holds {found}")
