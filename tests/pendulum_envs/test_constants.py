"""Constants as attributes: assigned, one for each env, and drawn at random."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CART_DOUBLE, CART_POLE, CART_TRIPLE, FURUTA, IDS, TRANSITIONS, assert_same, play

# Each is far enough from its default to show within a few steps.
CHANGES = {
    CART_POLE: {
        **{"gravity": 3, "dt": 0.1, "substeps": 3, "pole_length": 0.05, "pole_com": 0.3, "pole_inertia": 0.0},
        **{"damping": 0.1, "friction": 0.02, "cart_damping": 1.0, "cart_friction": 0.5, "max_force": 3.0},
        **{"action_delay": 2, "action_repeat": 2, "duration": 3, "track_limit": 1e-3, "start_noise": 0.5},
        **{"observation_noise": 0.1, "encoder_step": [0.1, 0, 0, 0], "starts": "anywhere", "pushes": 1.0},
    },
    CART_DOUBLE: {"link_masses": [0.3, 0.05], "link_coms": 0.1, "damping": 0.0, "cart_mass": 0.5},
    FURUTA: {"arm_length": 0.2, "friction": [1e-3, 0], "max_voltage": 6},
}


def episode(env, steps=300):
    return env.reset(seed=0), play(env, steps)


@pytest.mark.parametrize(
    ("env_id", "name"), [(env_id, name) for env_id in CHANGES for name in CHANGES[env_id]]
)
def test_assigning_equals_passing_the_argument(env_id, name):
    value = CHANGES[env_id][name]
    made, assigned, plain = gym.make(env_id, **{name: value}), gym.make(env_id), gym.make(env_id)
    assigned.set_wrapper_attr(name, value)
    assert np.all(np.equal(getattr(assigned.unwrapped, name), value))
    assert assigned.unwrapped.task == made.unwrapped.task and assigned.metadata == made.metadata
    assert_same(episode(assigned), episode(made))
    with pytest.raises(AssertionError):
        assert_same(episode(assigned), episode(plain))


def test_an_assignment_is_in_force_from_the_next_step():
    env, light = gym.make(CART_POLE), gym.make(CART_POLE, gravity=3)
    episode(env, 20)
    env.unwrapped.gravity = 3
    light.reset(options={"state": env.unwrapped.state})
    assert_same(env.step([0.2])[:2], light.step([0.2])[:2])


def test_automatic_constants_follow_the_others_until_they_are_given():
    env = gym.make(CART_POLE).unwrapped
    assert (env.pole_com, env.pole_inertia, env.substeps) == (0.5, 0.1 / 12, 1)
    env.pole_length, env.dt = 2.0, 0.05
    assert (env.pole_com, env.pole_inertia, env.substeps) == (1.0, 0.4 / 12, 5)
    env.pole_com = 0.3
    env.pole_length = 1.0
    assert env.pole_com == 0.3
    env.pole_com = None
    assert env.pole_com == 0.5
    assert [gym.make(env_id).unwrapped.substeps for env_id in IDS[:5]] == [1, 1, 5, 4, 8]


@pytest.mark.parametrize("make", [gym.make, lambda env_id: gym.make_vec(env_id, 3)])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gravity", -1),
        ("gravity", "low"),
        ("gravity", [1, np.nan, 1]),
        ("gravity", [1, 2]),
        ("action_delay", [0, 1.5, 2]),
        ("link_masses", [[1, 1], [1, 0], [1, 1]]),
        ("sensor_noise", 0.3),
        ("duration", 9000),
        ("n_links", 3),
        ("observation", "trig"),
        ("motors", [0]),
        ("cart_mass", None),
        ("randomize", {"n_links": (1, 3)}),
        ("randomize", {"gravity": (-1, 3)}),
        ("randomize", {"gravity": 3}),
        ("randomize", {"upright_noise": (0, 1)}),
        ("task", None),
        ("max_episode_steps", 100),
        ("usual_spin", 3.0),
    ],
)
def test_a_bad_assignment_is_named_and_changes_nothing(make, name, value):
    env = make(CART_DOUBLE).unwrapped
    twin = copy.deepcopy(env)
    with pytest.raises(
        (ValueError, TypeError, AttributeError), match=next(iter(value)) if name == "randomize" else name
    ):
        setattr(env, name, value)
    assert_same(episode(env, 3), episode(twin, 3))


def test_writing_into_a_copy_is_an_error():
    env, envs = gym.make(CART_DOUBLE).unwrapped, gym.make_vec(CART_DOUBLE, 2)
    for array in (env.state, env.link_masses, envs.state, envs.gravity):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(ValueError, match="a row for each env"):
        envs.link_masses = [0.1, 0.2]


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


def test_a_constant_that_randomize_would_overwrite_is_refused_and_duration_reads_as_it_is():
    with pytest.raises(ValueError, match="pole_mass would have no effect"):
        gym.make(CART_POLE, pole_mass=0.5, randomize={"pole_mass": (0.1, 0.2)})
    assert gym.make(CART_POLE, max_episode_steps=700, action_repeat=2).unwrapped.duration == 1400
