"""Delay, noise, encoders, pushes and starts from anywhere."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CART_DOUBLE, CART_POLE, COUPLED, FURUTA, assert_same, play


@given(st.integers(0, 7), st.integers(1, 3))
def test_a_delayed_action_is_the_same_action_sent_later(delay, repeat):
    late, prompt = gym.make(COUPLED, action_delay=delay, action_repeat=repeat), gym.make(COUPLED)
    for _ in range(2):  # nothing is left in the queue from the first episode
        assert_same(late.reset(seed=0), prompt.reset(seed=0))
        actions = np.random.default_rng(delay).uniform(-1, 1, (6, 3))
        for action in actions:
            late.step(action)
        for action in np.vstack([np.zeros((delay, 3)), actions.repeat(repeat, axis=0)])[: 6 * repeat]:
            prompt.step(action)
        assert_same(late.unwrapped.state, prompt.unwrapped.state)


def test_a_longer_delay_holds_the_last_action_and_a_shorter_one_overtakes():
    late, prompt = gym.make(CART_POLE), gym.make(CART_POLE)
    late.reset(seed=0)
    prompt.reset(seed=0)
    for delay, sent, arrives in [(0, 0.1, 0.1), (2, 0.2, 0.1), (2, 0.3, 0.1), (2, 0.4, 0.2), (0, 0.5, 0.5)]:
        late.unwrapped.action_delay = delay
        assert_same(late.step([sent]), prompt.step([arrives]))


def test_noise_is_fresh_has_its_spread_and_leaves_the_plant_alone():
    spreads = [0.01, 0.2, 0.0, 0.5]
    noisy, clean = gym.make_vec(CART_POLE, 4000, observation_noise=spreads), gym.make_vec(CART_POLE, 4000)
    first = noisy.reset(seed=0)[0] - clean.reset(seed=0)[0]
    (seen, rewards, *_), (true, true_rewards, *_) = (play(env, 1)[0] for env in (noisy, clean))
    assert_same((noisy.state, rewards), (clean.state, true_rewards))
    for errors in (first, seen - true):
        np.testing.assert_allclose(errors.std(axis=0), spreads, rtol=0.05)
    assert abs(np.corrcoef(first[:, 1], (seen - true)[:, 1])[0, 1]) < 0.05


def test_an_encoder_rounds_the_reading_and_not_the_state():
    steps = np.array([0.01, 0.25, 2 * np.pi / 64, 0.5])
    coarse, clean = (
        gym.make_vec(CART_POLE, 200, starts="anywhere", encoder_step=step) for step in (steps, 0)
    )
    coarse.reset(seed=0)
    clean.reset(seed=0)
    seen, true = (play(env, 5)[-1][0] for env in (coarse, clean))
    assert_same(coarse.state, clean.state)
    np.testing.assert_allclose(seen, steps * np.rint(true / steps), atol=1e-6)


@pytest.mark.parametrize(
    ("env_id", "link"), [(CART_POLE, 0), (CART_DOUBLE, 0), (CART_DOUBLE, -1), (FURUTA, 0)]
)
def test_a_push_is_a_twist_on_one_link_that_adds_the_spin(env_id, link):
    env = gym.make(env_id, starts="anywhere").unwrapped
    env.reset(seed=0)
    before, plant = env.state, env.task.plant
    env.push(2.0, link)
    change, pushed = env.state - before, 1 + link % len(plant.links)
    assert not change[::2].any() and change[2 * pushed + 1] == pytest.approx(2.0)
    impulses = np.array(plant.mass_matrix(*plant.sines_and_cosines(before))) @ change[1::2]
    np.testing.assert_allclose(np.delete(impulses, pushed), 0, atol=1e-12)
    for arguments, words in (((np.nan,), "spin"), ((1.0, 5), "link")):
        with pytest.raises(ValueError, match=words):
            env.push(*arguments)


def test_random_pushes_come_as_often_and_as_hard_as_asked():
    envs = gym.make_vec(CART_POLE, 20_000, pushes=2.0, push_interval=0.1, start_noise=0.0, gravity=0.0)
    envs.reset(seed=0)
    envs.step(np.zeros((20_000, 1)))
    spins = envs.state[envs.state[:, 3] != 0, 3]
    assert (len(spins) / 20_000, spins.std()) == pytest.approx((0.1, 2.0), rel=0.06)
