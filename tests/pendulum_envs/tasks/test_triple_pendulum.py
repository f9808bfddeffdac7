"""Paper 2's dynamics."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import (
    TRIPLE,
)


@given(st.lists(st.integers(0, 1), min_size=1, max_size=60), st.floats(0, 0.02), st.floats(0.001, 0.02))
def test_the_triple_pendulum_follows_its_rule(actions, gravity, power):
    env = gym.make(TRIPLE, gravity=gravity, power=power, start_noise=2.0)
    env.reset(seed=len(actions))
    history, omega = env.unwrapped.state[:12].reshape(3, 4), np.zeros(3)
    for action in actions:
        omega += -gravity * np.sin(history[:, 0]) + np.array([1, -1, 1]) * power * (2 * action - 1)
        history = np.column_stack([history[:, 0] + omega, history[:, :3]])
        height = -np.cos(history[:, 0]).sum()
        observation, reward, _, _, info = env.step(action)
        np.testing.assert_allclose(env.unwrapped.state, [*history.ravel(), *omega], atol=1e-11)
        np.testing.assert_allclose(observation, history.ravel(), rtol=1e-6, atol=1e-9)
        assert (info["height"], reward) == pytest.approx((height, 5 * height if height > 0 else height))


@pytest.mark.parametrize("action", [0, 1])
def test_a_constant_push_gives_paper_2s_figure_3(action):
    env = gym.make(TRIPLE)
    env.reset()
    steps = [env.step(action) for _ in range(300)]
    assert sum(step[1] for step in steps) == pytest.approx(-708.13, abs=0.005)
    assert max(step[4]["height"] for step in steps) == pytest.approx(-1.33, abs=0.01)
