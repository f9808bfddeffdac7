"""The starts of the rigid tasks."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from tests.helpers import CART_POLE, IDS, TRIPLE


def test_starts_have_the_stated_spread():
    envs = gym.make_vec(CART_POLE, 20_000)
    envs.reset(seed=0)
    np.testing.assert_allclose(envs.state.mean(axis=0), [0, 0, np.pi, 0], atol=2e-3)
    np.testing.assert_allclose(envs.state.std(axis=0), [0, 0, 0.05, 0], atol=1e-3)
    envs = gym.make_vec(CART_POLE, 20_000, upright_starts=0.3, upright_noise=0.1, start_speed_noise=0.5)
    envs.reset(seed=0)
    hanging = np.cos(envs.state[:, 2]) < 0
    assert (hanging.mean(), envs.state[hanging, 3].std()) == pytest.approx((0.7, 0.5), abs=0.015)


@pytest.mark.parametrize("env_id", [env_id for env_id in IDS if env_id != TRIPLE])
def test_starts_anywhere_are_uniform(env_id):
    envs = gym.make_vec(env_id, 3000, starts="anywhere")
    envs.reset(seed=0)
    for name, values in zip(envs.observation_names, envs.state.T, strict=False):
        limit = 1.0 if not name.startswith("theta") else 3.0 if name.endswith("_dot") else np.pi
        assert stats.kstest(values, "uniform", (-limit, 2 * limit)).pvalue > 1e-4
