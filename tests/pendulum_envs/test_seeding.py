"""Seeds and `np_random`."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import CART_POLE, assert_same


def test_seeds_and_given_generators_decide_the_starts():
    def starts(seed=None, generator=None):
        env = gym.make(CART_POLE)
        if generator is not None:
            env.unwrapped.np_random = np.random.default_rng(generator)
        return [env.reset(seed=seed)[0][2], env.reset()[0][2]]

    assert starts(3) == starts(3) != starts(4)
    assert starts(generator=3) == starts(generator=3) != starts(generator=4)
    assert len({*starts(), *starts()}) == 4


@pytest.mark.parametrize("make", [gym.make, lambda env_id: gym.make_vec(env_id, 3)])
@pytest.mark.parametrize("seed", [None, 4])
def test_restoring_np_random_replays_a_reset(make, seed):
    env = make(CART_POLE)
    env.reset(seed=seed)
    saved, state = copy.deepcopy(env.np_random), env.np_random.bit_generator.state
    starts = [env.reset()[0] for _ in range(3)]
    assert len({start.tobytes() for start in starts}) == 3
    env.np_random = saved
    assert_same([env.reset()[0] for _ in range(3)], starts)
    env.np_random.bit_generator.state = state
    assert_same(env.reset()[0], starts[0])
    for kind in (np.random.PCG64, np.random.MT19937):
        twice = [setattr(env, "np_random", np.random.Generator(kind(9))) or env.reset()[0] for _ in range(2)]
        assert_same(*twice)
    env.np_random = np.random.default_rng(7)
    assert_same(env.reset()[0], make(CART_POLE).reset(seed=7)[0])


def test_a_generators_state_carries_the_next_start_to_another_env():
    first, second = gym.make(CART_POLE), gym.make(CART_POLE)
    first.reset(seed=1)
    second.np_random.bit_generator.state = first.np_random.bit_generator.state
    assert_same(first.reset(), second.reset())


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_jumped_copies_of_a_used_generator_give_other_starts(make):
    source, env = make(CART_POLE), make(CART_POLE)
    source.reset(seed=0)
    starts = []
    for jumps in (1, 2, 3, 1):
        env.np_random = np.random.Generator(source.np_random.bit_generator.jumped(jumps))
        starts.append([env.reset()[0].tobytes() for _ in range(2)])
    assert starts[3] == starts[0]
    assert len({*starts[0], *starts[1], *starts[2], source.reset()[0].tobytes()}) == 7


def test_drawing_from_np_random_does_not_move_the_seeded_starts():
    used, untouched = gym.make(CART_POLE), gym.make(CART_POLE)
    assert_same(used.reset(seed=0), untouched.reset(seed=0))
    for draws in range(4):
        used.np_random.random(draws, np.float32)  # which takes the generator's spare bits
        used.np_random.normal()
        assert_same(used.reset(), untouched.reset())
