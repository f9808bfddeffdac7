"""The cart-pole's reward and observation."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CART_POLE


@given(st.floats(-3, 3), st.floats(-20, 20), st.floats(-15, 15))
def test_the_cart_poles_reward_and_observation(x, theta, theta_dot):
    env = gym.make(CART_POLE)
    env.reset(options={"state": [x, 0, theta, theta_dot]})
    observation, reward, terminated, _, info = env.step([0.3])
    x, _, theta, theta_dot = env.unwrapped.state
    outside = abs(x) > 2.4 or abs(theta_dot) > 4 * np.pi
    assert reward == pytest.approx(-1 if outside else (np.cos(theta) - 1) / 2, abs=1e-12)
    assert np.exp(1j * observation[2]) == pytest.approx(np.exp(1j * theta), abs=1e-6)
    assert (terminated, info["height"]) == (False, pytest.approx(np.cos(theta), abs=1e-12))
