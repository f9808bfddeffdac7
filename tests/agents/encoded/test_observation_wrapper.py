import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

from agents import AEStateWrapper, EncodedObservation
from tests.helpers import CART_POLE


def test_a_frozen_encoder_stays_and_can_stand_before_another_agent():
    agent = AEStateWrapper("NGnetPolicy", gym.make(CART_POLE), latent_dim=2, freeze_after=1, seed=0).learn(
        1000
    )
    env, observation = EncodedObservation(gym.make(CART_POLE), agent), gym.make(CART_POLE).reset(seed=0)[0]
    np.testing.assert_allclose(env.reset(seed=0)[0], agent.learn(2000).encode(observation), atol=1e-7)
    assert PPO("MlpPolicy", env, n_steps=64).learn(64).observation_space.shape == (2,)
    with pytest.raises(ValueError, match="encoder reads"):
        EncodedObservation(gym.make("Pendulum-v1"), agent)
