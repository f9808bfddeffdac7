import copy
import gc
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

from tests.helpers import CART_DOUBLE, CART_POLE, CHAINS, COUPLED, IDS, TRIPLE, assert_same, play, run_python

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


def test_importing_loads_nothing_heavy_and_the_module_form_needs_no_import():
    heavy = "{'torch', 'stable_baselines3', 'numba', 'pygame', 'agents'} & set(sys.modules)"
    assert run_python("-c", f"import sys, pendulum_envs; print({heavy})").strip() == "set()"
    code = f"import sys, gymnasium as g; g.make('pendulum_envs:{TRIPLE}').reset(); print({heavy})"
    assert run_python("-c", code).strip() == "{'numba'}"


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


@pytest.mark.parametrize(("env_id", "length"), list(zip(IDS[:5], [1000, 300, 500, 500, 500], strict=True)))
@pytest.mark.parametrize("repeat", [1, 4, 7])
def test_action_repeat_sums_rewards_and_keeps_the_duration(env_id, length, repeat):
    single, repeated = gym.make(env_id), gym.make(env_id, action_repeat=repeat)
    single.reset(seed=1)
    repeated.reset(seed=1)
    action = 1 if env_id == TRIPLE else np.zeros(single.action_space.shape)
    rewards = [single.step(action)[1] for _ in range(length)]
    for start in range(0, length, repeat):
        _, reward, terminated, truncated, _ = repeated.step(action)
        assert reward == pytest.approx(sum(rewards[start : start + repeat]))
        assert (terminated, truncated) == (False, start + repeat >= length)
    assert_same(single.unwrapped.state, repeated.unwrapped.state)


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"max_episode_steps": None}, 1000),
        ({"max_episode_steps": 1450}, 1450),
        ({"duration": 200}, 200),
        ({"duration": 200, "action_repeat": 3}, 67),
        ({"duration": 200, "max_episode_steps": 150}, 150),
        ({"duration": 1200, "max_episode_steps": -1}, 1200),
        ({"duration": 2000, "action_repeat": 4}, 500),
        ({"max_episode_steps": 2000, "action_repeat": 2}, 2000),
        ({"max_episode_steps": 1000, "action_repeat": 2}, 1000),
        ({"max_episode_steps": -1, "action_repeat": 2}, None),
    ],
)
def test_an_episode_is_as_long_as_it_was_asked_to_be(options, calls):
    single = gym.make(CART_POLE, **options)
    for env in (single, gym.make(single.spec), gym.make_vec(CART_POLE, 1, **options)):
        env.reset(seed=0)
        rest = np.zeros(env.action_space.shape)
        assert next((call for call in range(1, 2100) if env.step(rest)[3]), None) == calls


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_a_duration_that_gymnasium_would_cut_short_is_refused(make):
    with pytest.raises(ValueError, match="max_episode_steps=2000"):
        make(CART_POLE, duration=2000)


@given(st.floats(-3, 3), st.floats(-20, 20), st.floats(-15, 15))
def test_the_cart_poles_reward_and_observation(x, theta, theta_dot):
    env = gym.make(CART_POLE)
    env.reset(options={"state": [x, 0, theta, theta_dot]})
    observation, reward, terminated, _, info = env.step([0.3])
    x, _, theta, theta_dot = env.unwrapped.state
    outside = abs(x) > 2.4 or abs(theta_dot) > 4 * np.pi
    assert reward == pytest.approx(-1 if outside else (np.cos(theta) - 1) / 2, abs=1e-12)
    assert np.exp(1j * observation[2]) == pytest.approx(np.exp(1j * theta), abs=1e-6)
    assert (terminated, info["height"]) == (False, pytest.approx(np.cos(theta), abs=1e-12))


@pytest.mark.parametrize("env_id", CHAINS)
def test_a_chains_reward_runs_from_0_hanging_to_1_upright(env_id):
    env = gym.make(env_id, start_noise=0.0)
    env.reset()
    rest = np.zeros(env.action_space.shape)
    assert env.step(rest)[1] == pytest.approx(0, abs=1e-12)
    env.reset(options={"state": np.zeros(env.observation_space.shape)})
    assert env.step(rest)[1] == pytest.approx(1)


@pytest.mark.parametrize("repeat", [1, 10])
def test_leaving_the_track_ends_the_episode_there(repeat):
    env = gym.make(CART_DOUBLE, action_repeat=repeat)
    env.reset(options={"state": [2.39, 1, np.pi, 0, np.pi, 0]})
    observation, _, terminated, truncated, _ = env.step([0.0])
    assert (terminated, truncated, observation[0]) == (True, False, pytest.approx(2.41))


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


def test_starts_have_the_stated_spread():
    envs = gym.make_vec(CART_POLE, 20_000)
    envs.reset(seed=0)
    np.testing.assert_allclose(envs.state.mean(axis=0), [0, 0, np.pi, 0], atol=2e-3)
    np.testing.assert_allclose(envs.state.std(axis=0), [0, 0, 0.05, 0], atol=1e-3)
    envs = gym.make_vec(CART_POLE, 20_000, upright_starts=0.3, upright_noise=0.1, start_speed_noise=0.5)
    envs.reset(seed=0)
    hanging = np.cos(envs.state[:, 2]) < 0
    assert (hanging.mean(), envs.state[hanging, 3].std()) == pytest.approx((0.7, 0.5), abs=0.015)


def test_sensors_are_five_signals_mixed_with_fresh_noise():
    clean, noisy = (
        gym.make_vec(CART_POLE, 500, sensors=32, sensor_noise=n, upright_starts=1.0) for n in (0, 0.05)
    )
    signal, readings = clean.reset(seed=0)[0], noisy.reset(seed=0)[0]
    later = noisy.step(np.zeros((500, 1)))[0] - clean.step(np.zeros((500, 1)))[0]
    assert np.linalg.matrix_rank(signal, tol=1e-3) == 5
    assert (readings - signal).std() == pytest.approx(0.05, rel=0.03)
    assert abs(np.corrcoef((readings - signal).ravel(), later.ravel())[0, 1]) < 0.03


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


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [
        (CART_POLE, "pole_mass", 0),
        (CART_POLE, "cart_mass", -1.0),
        (CART_POLE, "pole_length", "long"),
        (CART_POLE, "gravity", np.nan),
        (CART_POLE, "polemass", 1),
        (CART_POLE, "observation", "sonar"),
        (CART_POLE, "action_repeat", 0),
        (CART_POLE, "discrete_actions", 1),
        (CART_POLE, "sensors", 10**6),
        (TRIPLE, "power", 0),
        (COUPLED, "n_links", 10**9),
        (COUPLED, "link_masses", [1, 1]),
        (COUPLED, "link_lengths", [1, 0, 1]),
        (COUPLED, "motors", [3]),
        (COUPLED, "motors", []),
        (COUPLED, "motors", 1),
        (COUPLED, "discrete_actions", 10**6),
        (COUPLED, "link_coms", [0.5, 0.5]),
        (COUPLED, "link_inertias", -1),
        (COUPLED, "damping", [0, 0, "a"]),
        (CART_POLE, "dt", 0),
        (CART_POLE, "action_delay", 1.5),
        (CART_POLE, "observation_noise", [0.1] * 3),
        (CART_POLE, "starts", "everywhere"),
        (CART_POLE, "render_size", 100),
        (CART_POLE, "randomize", {"pole_mass": (0.3, 0.1)}),
        # These are good values that could have no effect.
        (CART_POLE, "sensor_noise", 0.3),
        (CART_POLE, "upright_noise", 0.3),
        (CART_POLE, "push_interval", 0.3),
        (CART_POLE, "frame_stack", 3),
        (COUPLED, "max_force", 3),
        (COUPLED, "cart_friction", 3),
        (CART_DOUBLE, "max_torque", 3),
        (TRIPLE, "dt", 0.1),
    ],
)
def test_a_bad_option_is_named(env_id, name, value):
    with pytest.raises((ValueError, TypeError)) as caught:
        gym.make(env_id, **{name: value})
    assert name in str(caught.value).partition("was raised from")[0]


def test_stepping_before_a_reset_and_blowing_up_are_errors():
    env = gym.make(COUPLED, link_masses=1e-6, substeps=5)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0, 0])
    env.reset(seed=0)
    with pytest.raises(FloatingPointError, match="substeps"):
        play(env, 100)
