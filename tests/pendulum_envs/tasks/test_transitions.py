"""The goals of the transitions."""

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import TRANSITIONS, assert_same


def test_a_transition_starts_at_an_equilibrium_and_has_another_as_its_goal():
    envs = gym.make_vec(TRANSITIONS, 5600)
    observations, _ = envs.reset(seed=0)
    first = np.sign(np.cos(envs.state[:, 2::2]))
    assert_same(observations[:, 8:], envs.goal.astype(np.float32))
    pairs, counts = np.unique(np.hstack([first, envs.goal]), axis=0, return_counts=True)
    assert (
        len(pairs) == 56 and (first != envs.goal).any(axis=1).all() and 60 < counts.min() < counts.max() < 140
    )
    assert np.sin(envs.state[:, 2::2]).std() == pytest.approx(0.02, rel=0.05)


def test_a_goal_can_be_given_at_a_reset_or_in_mid_episode():
    env = gym.make(TRANSITIONS)
    observation, _ = env.reset(options={"state": [0, 0, 0, 0, np.pi, 0, 0, 0], "goal": [1, -1, 1]})
    assert list(observation[8:]) == [1, -1, 1] and env.step([0.0])[1] == pytest.approx(1)
    env.unwrapped.goal = [1, 1, -1]
    observation, reward, *_ = env.step([0.0])
    assert list(observation[8:]) == [1, 1, -1] and reward == pytest.approx(1 / 3)
    assert len({tuple(env.reset(seed=seed)[0][8:]) for seed in range(9)}) > 1
    assert all(np.cos(env.reset(options={"goal": [1, 1, 1]})[0][2:8:2]).min() < 0 for _ in range(30))
    for goal in ([1, 0, 1], [1, 1], [1, 0.5, -1]):
        with pytest.raises(ValueError, match="goal"):
            env.reset(options={"goal": goal})
        with pytest.raises(ValueError, match="goal"):
            env.unwrapped.goal = goal


def test_a_fixed_goal_comes_back_after_a_reset_with_another():
    env = gym.make(TRANSITIONS, goal=[1, 1, 1])
    assert [list(env.reset(options=own)[0][8:]) for own in ({"goal": [1, -1, 1]}, None)] == [
        [1, -1, 1],
        [1, 1, 1],
    ]
    env.unwrapped.goal = [-1, 1, 1]
    assert list(env.reset()[0][8:]) == [-1, 1, 1]
    env.unwrapped.goal = None
    assert len({tuple(env.reset(seed=seed)[0][8:]) for seed in range(9)}) > 1
