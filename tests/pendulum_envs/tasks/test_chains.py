"""The chains' reward and end."""

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import CART_DOUBLE, CHAINS


@pytest.mark.parametrize("env_id", CHAINS)
def test_a_chains_reward_runs_from_0_hanging_to_1_upright(env_id):
    env = gym.make(env_id, start_noise=0.0)
    env.reset()
    rest = np.zeros(env.action_space.shape)
    assert env.step(rest)[1] == pytest.approx(0, abs=1e-12)
    env.reset(options={"state": np.zeros(env.observation_space.shape)})
    assert env.step(rest)[1] == pytest.approx(1)


@pytest.mark.parametrize("repeat", [1, 10])
def test_leaving_the_track_ends_the_episode_there(repeat):
    env = gym.make(CART_DOUBLE, action_repeat=repeat)
    env.reset(options={"state": [2.39, 1, np.pi, 0, np.pi, 0]})
    observation, _, terminated, truncated, _ = env.step([0.0])
    assert (terminated, truncated, observation[0]) == (True, False, pytest.approx(2.41))
