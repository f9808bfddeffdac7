"""A constant for each env, drawn at random."""

import pickle

import gymnasium as gym
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CART_DOUBLE, CART_POLE, CART_TRIPLE, assert_same, play
from tests.pendulum_envs.helpers import episode


@given(st.integers(0, 2**32), st.integers(0, 19))
def test_an_env_of_a_randomised_batch_equals_a_single_env_given_its_constants(seed, env):
    ranges = {"link_masses": (0.03, 0.3), "link_lengths": ([0.1, 0.5], [0.4, 1]), "action_delay": (0, 3)}
    envs = gym.make_vec(CART_DOUBLE, 20, randomize=ranges | {"dt": (0.01, 0.03)}, starts="anywhere")
    envs.damping, envs.cart_friction = np.arange(20) % 2 * 0.01, np.arange(20) % 3 // 2 * 0.3
    envs.reset(seed=seed)
    names = [*ranges, "dt", "damping", "cart_friction", "link_coms", "link_inertias"]
    single = gym.make(CART_DOUBLE, starts="anywhere", **{name: getattr(envs, name)[env] for name in names})
    single.reset(seed=seed + env)
    assert single.unwrapped.substeps == envs.substeps[env] and len(set(envs.substeps)) > 1
    for actions in np.random.default_rng(seed).uniform(-1, 1, (8, 20, 1)):
        assert envs.step(actions)[1][env] == single.step(actions[env])[1]
        assert_same(envs.state[env], single.unwrapped.state)


def test_draws_are_uniform_independent_and_fresh_at_each_reset():
    ranges = {"link_masses": (0.05, 0.3), "action_delay": (0, 3)}
    envs = gym.make_vec(CART_TRIPLE, 4000, randomize=ranges, max_episode_steps=1)
    plain, _ = gym.make_vec(CART_TRIPLE, 4000).reset(seed=0)
    assert_same(envs.reset(seed=0)[0], plain)  # the starts are not moved by it
    masses, delays = envs.link_masses, envs.action_delay
    np.testing.assert_allclose(np.quantile(masses, [0, 0.25, 0.5, 1]), [0.05, 0.1125, 0.175, 0.3], atol=4e-3)
    np.testing.assert_allclose(np.bincount(delays) / 4000, [0.25] * 4, atol=0.03)
    play(envs, 2)
    correlations = np.corrcoef([*masses.T, delays, envs.link_masses[:, 0]])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.06)


def test_a_pickled_batch_keeps_each_envs_constants_and_queue():
    envs = gym.make_vec(CART_POLE, 20, randomize={"action_delay": (1, 4)}, max_episode_steps=6)
    envs.gravity = np.linspace(1, 9, 20)
    episode(envs, 3)
    twin = pickle.loads(pickle.dumps(envs))
    assert_same(play(envs, 10), play(twin, 10))
