import gymnasium as gym
import numpy as np
import pytest

from agents import (
    make_vec_env,
)
from agents.encoded.blank_frames import EndWhenBlank
from tests.agents.encoded.helpers import PIXELS
from tests.helpers import CART_POLE


def test_episodes_end_at_the_first_black_frame():
    env, oracle = (
        EndWhenBlank(make_vec_env(CART_POLE, 1, seed=0, **PIXELS), 2.0),
        gym.make(CART_POLE, **PIXELS),
    )
    env.reset()
    frames, total, push = oracle.reset(seed=0)[0], 0.0, np.ones(1, np.float32)
    while frames[-1].any():
        frames, reward, *_ = oracle.step(push)
        observations, rewards, dones, (info,) = env.step(push[None])
        total += reward
        assert (rewards[0], dones[0]) == (pytest.approx(reward + 2.0), not frames[-1].any())
    assert np.array_equal(info["terminal_observation"], frames)
    assert info["episode"]["r"] == pytest.approx(total)
    assert not info["TimeLimit.truncated"]
    assert observations[0, -1].any()
