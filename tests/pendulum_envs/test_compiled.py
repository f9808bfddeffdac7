"""What agents' own kernels use."""

import copy
import gc
import threading

import gymnasium as gym
import numpy as np
import pytest

from pendulum_envs.compiled import aligned_zeros, run_in_parts, stepper_for, try_step
from tests.helpers import CART_DOUBLE, CART_POLE, assert_same


def started(n_envs=20, env_id=CART_POLE, **options):
    envs = gym.make_vec(env_id, n_envs, **options)
    envs.reset(seed=0)
    return envs


def arrays(actions=(20, 1), observations=(20, 4), rewards=20):
    return np.ones(actions, np.float32), np.zeros(observations, np.float32), np.zeros(rewards)


@pytest.mark.parametrize("clone", [lambda stepper: stepper, copy.deepcopy])
def test_a_stepper_steps_as_the_batch_does_and_keeps_its_envs_alive(clone):
    stepper = clone(stepper_for([started()]))
    gc.collect()
    twin = started()
    actions, observations, rewards = arrays()
    assert try_step(stepper, actions, observations, rewards)
    assert_same((observations, rewards), twin.step(actions)[:2])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("actions", (21, 1)),
        ("actions", (20, 2)),
        ("observations", (19, 4)),
        ("observations", (20, 500)),
        ("rewards", 19),
    ],
)
def test_an_array_of_another_size_is_refused_and_nothing_moves(name, shape):
    envs = started()
    before = envs.state
    with pytest.raises(ValueError, match=name):
        try_step(stepper_for([envs]), *arrays(**{name: shape}))
    assert_same(envs.state, before)


def test_a_stepper_is_refused_once_its_tables_may_have_moved():
    envs = started()
    stepper = stepper_for([envs])
    envs.action_delay = 5
    with pytest.raises(ValueError, match="take a new one"):
        try_step(stepper, *arrays())
    assert try_step(stepper_for([envs]), *arrays())


@pytest.mark.parametrize(
    "other", [{"discrete_actions": 3}, {"observation": "pixels"}, {"env_id": CART_DOUBLE}]
)
def test_envs_that_one_stepper_cannot_serve_are_refused(other):
    with pytest.raises(ValueError, match="a stepper needs"):
        stepper_for([started(), started(**other)])


def test_negative_sizes_are_refused():
    with pytest.raises(ValueError, match="shape"):
        aligned_zeros((-1,), np.float64)
    with pytest.raises(ValueError, match="-4 items"):
        run_in_parts(max, -4, 2)


def test_no_part_is_still_running_when_an_error_comes_out():
    finished = []

    def work(first, last):
        if first == 0:
            raise KeyboardInterrupt
        threading.Event().wait(0.05)
        finished.append(first)

    with pytest.raises(KeyboardInterrupt):
        run_in_parts(work, 2, 2)
    assert finished == [1]
