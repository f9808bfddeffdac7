"""What the single env and the batch have in common."""

import copy
import lzma
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import (
    ACROBOT,
    CART_DOUBLE,
    CART_POLE,
    COUPLED,
    FURUTA,
    IDS,
    TRANSITIONS,
    TRIPLE,
    assert_same,
)
from tests.pendulum_envs.helpers import episode

PICKLED_BY_0_2 = Path(__file__).with_name("envs_of_0.2.0.pkl.xz")
both_kinds = pytest.mark.parametrize("make", [gym.make, gym.make_vec])


@both_kinds
@pytest.mark.parametrize(
    ("env_id", "options", "units"),
    [
        (CART_POLE, {}, ["m", "m/s", "rad", "rad/s"]),
        (CART_POLE, {"observation": "trig"}, ["m", "m/s", "1", "1", "rad/s"]),
        (CART_POLE, {"sensors": 2}, ["1", "1"]),
        (CART_POLE, {"observation": "pixels"}, None),
        (FURUTA, {}, ["rad", "rad/s"] * 2),
        (TRIPLE, {}, ["rad"] * 12),
        (TRANSITIONS, {}, ["m", "m/s"] + ["rad", "rad/s"] * 3 + ["1"] * 3),
    ],
)
def test_each_observed_value_has_its_unit(make, env_id, options, units):
    assert make(env_id, **options).unwrapped.observation_units == units


@both_kinds
@pytest.mark.parametrize(
    ("env_id", "options", "limits", "units"),
    [
        (CART_POLE, {"max_force": 7.0}, [7], ["N"]),
        (COUPLED, {}, [10, 10, 10], ["N m"] * 3),
        (ACROBOT, {}, [6], ["N m"]),
        (CART_DOUBLE, {"motors": [1], "max_torque": 2.0}, [20, 2], ["N", "N m"]),
        (FURUTA, {}, [3], ["V"]),
        (TRIPLE, {}, [0.005], ["rad/step^2"]),
    ],
)
def test_each_motor_has_its_limit_and_unit(make, env_id, options, limits, units):
    env = make(env_id, **options).unwrapped
    assert env.action_limits.tolist() == limits
    assert env.action_units == units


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
        ("duration", 0),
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


def test_a_constant_that_randomize_would_overwrite_is_refused_and_duration_reads_as_it_is():
    with pytest.raises(ValueError, match="pole_mass would have no effect"):
        gym.make(CART_POLE, pole_mass=0.5, randomize={"pole_mass": (0.1, 0.2)})
    assert gym.make_vec(CART_POLE, max_episode_steps=700, action_repeat=2, duration=-1).duration == 1400
    assert gym.make(CART_POLE).unwrapped.duration == gym.make_vec(CART_POLE).duration == 1000


def test_given_arguments_are_those_passed_or_assigned():
    envs = gym.make_vec(CART_POLE, 2, gravity=9.8, render_size=(64, 64))
    envs.action_repeat = 1
    envs.set_attr("pole_mass", [0.1, 0.2])
    assert envs.given_arguments == {"gravity", "action_repeat", "pole_mass"}
    assert gym.make(CART_POLE).unwrapped.given_arguments == set()


def test_envs_that_release_0_2_pickled_go_on_as_they_would_have():
    """Each case is an env, the calls until it was truncated in that release, and its next start there."""
    for pickled, calls, start in pickle.loads(lzma.decompress(PICKLED_BY_0_2.read_bytes())):
        env = pickle.loads(pickled)
        env.unwrapped.gravity = 0.01
        rest = np.zeros(env.action_space.shape, int)
        assert next((call for call in range(1, 900) if np.any(env.step(rest)[3])), None) == calls
        np.testing.assert_allclose(env.reset()[0], start, rtol=1e-6)
        assert "power=0.005" in env.unwrapped.__doc__
        if isinstance(env, gym.vector.VectorEnv):
            assert env.get_attr("label") == ("a", "b")
