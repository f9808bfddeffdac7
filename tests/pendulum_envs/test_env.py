import copy
import gc
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

from tests.helpers import CART_POLE, COUPLED, IDS, TRIPLE, assert_same, play, run_python

OPTIONS = [{}, {"observation": "trig", "discrete_actions": 3, "action_repeat": 7}, {"sensors": 6}]
RIG = {"starts": "anywhere", "action_delay": 2, "pushes": 1.0, "observation_noise": 0.2, "encoder_step": 0.03}


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("options", [*OPTIONS, RIG, {"observation": "pixels"}])
def test_both_checkers_warn_of_nothing_but_infinite_bounds(env_id, options):
    gc.collect()  # or another test's garbage could warn in here
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(gym.make(env_id, **options).unwrapped)
        check_env_for_sb3(gym.make(env_id, **options))
    assert [str(w.message) for w in caught if "infinity" not in str(w.message)] == []


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("options", [*OPTIONS, RIG, RIG | OPTIONS[1]])
def test_observations_are_fresh_and_inside_the_space(env_id, options):
    env = gym.make(f"pendulum_envs/{env_id}", **options)
    first, info = env.reset(seed=0)
    steps = play(env, 40)
    assert all(step[0] in env.observation_space and not np.shares_memory(step[0], first) for step in steps)
    assert not np.shares_memory(steps[0][0], steps[1][0])
    assert [info["step"]] + [step[4]["step"] for step in steps] == list(range(41))
    assert env.unwrapped.state.dtype == np.float64
    assert env.unwrapped.observation_ranges.shape == (*first.shape, 2)


def test_discrete_levels_trig_and_clipping_agree_with_the_plain_env():
    envs = [gym.make(COUPLED), gym.make(COUPLED, discrete_actions=3, observation="trig"), gym.make(COUPLED)]
    for env in envs:
        env.reset(seed=0)
    assert envs[1].action_space == gym.spaces.Discrete(27)
    plain, trig, clipped = (
        env.step(a)[0] for env, a in zip(envs, ([1, -1, 0], 2 * 9 + 1, [7, -1e30, 0]), strict=True)
    )
    assert_same(plain, clipped)
    np.testing.assert_allclose(
        trig, np.ravel([np.cos(plain[::2]), np.sin(plain[::2]), plain[1::2]], "F"), atol=1e-6
    )


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_mid_episode_goes_on_alike_and_apart(env_id, clone):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    play(env, 10)
    env.render()
    twin = clone(env)
    assert_same((play(env, 10), env.reset()), (play(twin, 10), twin.reset()))
    assert twin.render().shape == env.render().shape


def test_a_pickled_env_goes_on_in_another_process(tmp_path):
    env = gym.make(CART_POLE)
    env.reset(seed=0)
    (tmp_path / "env").write_bytes(pickle.dumps(env))
    printed = run_python("-c", "import pickle; print(pickle.load(open('env', 'rb')).step([1.0])[1])")
    assert float(printed) == env.step([1.0])[1]


def test_gymnasiums_usual_wrappers():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(CART_POLE))
    for wrap in (
        "ClipAction",
        "NormalizeObservation",
        "NormalizeReward",
        "TimeAwareObservation",
        "Autoreset",
    ):
        env = getattr(gym.wrappers, wrap)(env)
    env = gym.wrappers.FrameStackObservation(env, 3)
    env.reset(seed=0)
    steps = play(env, 1001)
    assert steps[-1][0].shape == (3, 5)
    assert steps[999][4]["episode"]["l"] == 1000


@pytest.mark.parametrize(
    ("env_id", "action", "words"),
    [
        (CART_POLE, [np.nan], "finite"),
        (CART_POLE, [-np.inf], "finite"),
        (CART_POLE, [0.1, 0.2], "shape"),
        (CART_POLE, 0.5, "shape"),
        (CART_POLE, ["1"], "real numbers"),
        (CART_POLE, None, "real numbers"),
        (TRIPLE, 2, r"Discrete\(2\)"),
        (TRIPLE, -1, r"Discrete\(2\)"),
        (TRIPLE, 0.5, "integer"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(env_id, action, words):
    env = gym.make(env_id)
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    with pytest.raises((ValueError, TypeError), match=words):
        env.step(action)
    assert_same(play(env, 3), play(twin, 3))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"seed": 5, "options": {"state": [0, 0, np.nan, 0]}}, "finite"),
        ({"options": {"state": [0, 0, 0]}}, "4 values"),
        ({"options": {"state": "up"}}, "state"),
        ({"options": {"sate": [0, 0, 0, 0]}}, "sate"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_reset_is_named_and_changes_nothing(arguments, words):
    env = gym.make(CART_POLE).unwrapped
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    with pytest.raises((ValueError, TypeError), match=words):
        env.reset(**arguments)
    assert_same((play(env, 3), env.reset()), (play(twin, 3), twin.reset()))


def test_stepping_before_a_reset_and_blowing_up_are_errors():
    env = gym.make(COUPLED, link_masses=1e-6, substeps=5)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0, 0])
    env.reset(seed=0)
    with pytest.raises(FloatingPointError, match="substeps"):
        play(env, 100)
