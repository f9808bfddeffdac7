"""Batches on several threads."""

import multiprocessing

import gymnasium as gym
import numpy as np
import pytest

from pendulum_envs.engine import threads as engine_threads
from tests.helpers import CART_DOUBLE, assert_same


def _stepped_batch(n=20_001):
    envs = gym.make_vec(CART_DOUBLE, n)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (n, 1))
    return envs._simulator._threads, [envs.step(actions) for _ in range(40)][-1]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_threads_change_nothing_and_survive_into_workers(start_method, monkeypatch):
    monkeypatch.setattr(engine_threads, "CORES", 1)
    _, alone = _stepped_batch()
    monkeypatch.setattr(engine_threads, "CORES", 3)
    threads, shared = _stepped_batch()
    assert threads == 3
    assert_same(alone, shared)
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert_same(alone, pool.apply_async(_stepped_batch).get(120)[1])
