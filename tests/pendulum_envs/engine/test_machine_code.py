"""Programs as vector instructions."""

import sys

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import (
    CART_POLE,
    FURUTA,
    run_python,
)


def test_the_compiled_cosine_matches_the_library():
    envs, angles = gym.make_vec(CART_POLE, 20_001), np.linspace(-3000, 3000, 20_001)
    _, info = envs.reset(options={"state": np.outer(angles, [0, 0, 1, 0])})
    np.testing.assert_allclose(info["height"], np.cos(angles), rtol=0, atol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux places mappings")
def test_code_runs_when_the_free_pages_lie_gigabytes_apart():
    code = f"""
import mmap
import gymnasium as gym, pendulum_envs

def reserve(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0)  # addresses, but no memory

gym.make({CART_POLE!r}).reset()
kept = [reserve(mmap.PAGESIZE) for _ in range(5000)]  # these fill the gaps that are there
gaps = []
for _ in range(40):
    kept.append(reserve(3 * 2**30 + mmap.PAGESIZE))
    gaps.append(reserve(mmap.PAGESIZE))
gaps.clear()
env = gym.make({FURUTA!r})
env.reset(seed=0)
print(env.step([0.5])[1])"""
    env = gym.make(FURUTA)
    env.reset(seed=0)
    assert float(run_python("-c", code)) == env.step([0.5])[1]
