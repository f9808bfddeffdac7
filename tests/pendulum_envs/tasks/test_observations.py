"""The ways to observe a state."""

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import CART_POLE


def test_sensors_are_five_signals_mixed_with_fresh_noise():
    clean, noisy = (
        gym.make_vec(CART_POLE, 500, sensors=32, sensor_noise=n, upright_starts=1.0) for n in (0, 0.05)
    )
    signal, readings = clean.reset(seed=0)[0], noisy.reset(seed=0)[0]
    later = noisy.step(np.zeros((500, 1)))[0] - clean.step(np.zeros((500, 1)))[0]
    assert np.linalg.matrix_rank(signal, tol=1e-3) == 5
    assert (readings - signal).std() == pytest.approx(0.05, rel=0.03)
    assert abs(np.corrcoef((readings - signal).ravel(), later.ravel())[0, 1]) < 0.03
