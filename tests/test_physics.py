import math

import gymnasium as gym
import mujoco
import mujoco_model
import numpy as np
import pytest
from helpers import CART_DOUBLE, CART_POLE, CART_TRIPLE, CHAINS, COUPLED, TRIPLE
from hypothesis import given
from hypothesis import strategies as st

from pendulum_envs.engine.tracing import Tape
from pendulum_envs.physics.arithmetic import sin_cos, wrap

UNEQUAL = {"link_masses": [0.4, 0.15, 0.3], "link_lengths": [0.9, 0.5, 0.7], "gravity": 7.0}

# The env and its options, then the plant: masses, lengths, cart, force, torque, motors, damping, gravity.
PLANTS = [
    (CART_POLE, {}, ([0.1], [1], 1, 10, 0, [], 0, 9.8)),
    (
        CART_POLE,
        {"cart_mass": 0.6, "pole_mass": 0.45, "pole_length": 0.7, "max_force": 17, "gravity": 5},
        ([0.45], [0.7], 0.6, 17, 0, [], 0, 5),
    ),
    (COUPLED, {}, ([1] * 3, [1] * 3, None, 0, 10, [0, 1, 2], 0.5, 9.8)),
    (CART_DOUBLE, {}, ([0.1] * 2, [0.75] * 2, 1, 20, 0, [], 0.002, 9.8)),
    (CART_TRIPLE, {}, ([0.1] * 3, [0.5] * 3, 1, 30, 0, [], 0.002, 9.8)),
    (
        COUPLED,
        {**UNEQUAL, "motors": [2, 0], "max_torque": 2},
        ([0.4, 0.15, 0.3], [0.9, 0.5, 0.7], None, 0, 2, [2, 0], 0.5, 7),
    ),
    (
        CART_TRIPLE,
        {**UNEQUAL, "cart_mass": 2.5, "motors": [1], "max_torque": 1, "damping": 0.03},
        ([0.4, 0.15, 0.3], [0.9, 0.5, 0.7], 2.5, 30, 1, [1], 0.03, 7),
    ),
    (
        CART_DOUBLE,
        {"link_masses": [0.3, 0.1], "link_lengths": [0.4, 1.0]},
        ([0.3, 0.1], [0.4, 1], 1, 20, 0, [], 0.002, 9.8),
    ),
    (CART_DOUBLE, {"n_links": 5}, ([0.1] * 5, [0.75] * 5, 1, 20, 0, [], 0.002, 9.8)),
]


@pytest.mark.parametrize(("env_id", "options", "plant"), PLANTS)
def test_a_second_of_random_actions_follows_mujoco(env_id, options, plant):
    env, rng = gym.make(env_id, **options).unwrapped, np.random.default_rng(0)
    substeps, on_cart = env.task.substeps, int(plant[2] is not None)
    dt = 0.01 if env_id == CART_POLE else 0.02
    model = mujoco_model.build(*plant, dt / substeps)
    data, start = mujoco.MjData(model), rng.uniform(-2, 2, 2 * model.nq)
    env.reset(options={"state": start})
    mujoco_model.set_state(data, start, on_cart)
    for _ in range(round(1 / dt)):
        data.ctrl[:] = action = rng.uniform(-1, 1, model.nu)
        env.step(action)
        mujoco.mj_step(model, data, substeps)
        np.testing.assert_allclose(env.state, mujoco_model.get_state(data, on_cart), rtol=0, atol=1e-8)

    def mujoco_energy(state):
        mujoco_model.set_state(data, state, on_cart)
        mujoco.mj_forward(model, data)
        return data.energy.sum()

    hanging = np.pi * env.observation_periodic
    assert env.task.chain.energy(start) == pytest.approx(mujoco_energy(start) - mujoco_energy(hanging))


@pytest.mark.parametrize("env_id", [CART_POLE, *CHAINS])
def test_energy_drifts_less_than_a_thousandth_in_a_fall_from_the_top(env_id):
    options = {} if env_id == CART_POLE else {"damping": 0.0}
    envs = gym.make_vec(env_id, 64, upright_starts=1.0, upright_noise=0.3, track_limit=1e6, **options)
    envs.reset(seed=0)
    start = envs.task.chain.energy(envs.state.T)
    for _ in range(envs.spec.max_episode_steps):
        envs.step(np.zeros(envs.action_space.shape))
    assert np.abs(envs.task.chain.energy(envs.state.T) / start - 1).max() < 1e-3


def _pumping(envs):
    """Every motor pushes the way that adds energy; a cart also turns back before the end of its track."""
    chain, state = envs.task.chain, envs.state
    spins, angles = np.transpose(chain.spins(state.T)), np.transpose(chain.angles(state.T))
    if not chain.first_link:
        return np.sign(np.diff(spins, prepend=0) + 1e-9)
    lean = (spins * np.cos(angles)) @ [chain.moment(link) for link in range(len(chain.masses))]
    return -np.sign(np.where(np.abs(state[:, 0] + state[:, 1] / 4) > 1.5, state[:, 0], lean))[:, None]


@pytest.mark.parametrize("env_id", [CART_POLE, *CHAINS])
@pytest.mark.parametrize("force", ["full", "pumping", "random"])
def test_the_state_stays_finite_for_a_million_steps(env_id, force):
    envs, rng, fastest = gym.make_vec(env_id, 500), np.random.default_rng(0), 0
    envs.reset(seed=0)
    shape = envs.action_space.shape
    actions = {
        "full": lambda: np.ones(shape),
        "pumping": lambda: _pumping(envs),
        "random": lambda: rng.choice([-1, 1], shape),
    }
    for _ in range(2000):
        fastest = np.maximum(fastest, np.abs(envs.step(actions[force]())[0][:, -1]).max())
    assert np.isfinite(envs.state).all()
    assert (15 if force == "pumping" else 0) < fastest < 1000


@given(st.lists(st.integers(0, 1), min_size=1, max_size=60), st.floats(0, 0.02), st.floats(0.001, 0.02))
def test_the_triple_pendulum_follows_its_rule(actions, gravity, power):
    env = gym.make(TRIPLE, gravity=gravity, power=power, start_noise=2.0)
    env.reset(seed=len(actions))
    history, omega = env.unwrapped.state[:12].reshape(3, 4), np.zeros(3)
    for action in actions:
        omega += -gravity * np.sin(history[:, 0]) + np.array([1, -1, 1]) * power * (2 * action - 1)
        history = np.column_stack([history[:, 0] + omega, history[:, :3]])
        height = -np.cos(history[:, 0]).sum()
        observation, reward, _, _, info = env.step(action)
        np.testing.assert_allclose(env.unwrapped.state, [*history.ravel(), *omega], atol=1e-11)
        np.testing.assert_allclose(observation, history.ravel(), rtol=1e-6, atol=1e-9)
        assert (info["height"], reward) == pytest.approx((height, 5 * height if height > 0 else height))


@pytest.mark.parametrize("action", [0, 1])
def test_a_constant_push_gives_paper_2s_figure_3(action):
    env = gym.make(TRIPLE)
    env.reset()
    steps = [env.step(action) for _ in range(300)]
    assert sum(step[1] for step in steps) == pytest.approx(-708.13, abs=0.005)
    assert max(step[4]["height"] for step in steps) == pytest.approx(-1.33, abs=0.01)


@given(st.floats(-1e5, 1e5))
def test_sine_cosine_and_wrap_match_the_library(angle):
    assert sin_cos(angle) == pytest.approx((math.sin(angle), math.cos(angle)), abs=1e-12, rel=0)
    assert abs(wrap(angle)) <= math.pi + 1e-9
    assert math.sin(wrap(angle)) == pytest.approx(math.sin(angle), abs=1e-12)


def test_the_compiled_cosine_matches_the_library():
    envs, angles = gym.make_vec(CART_POLE, 20_001), np.linspace(-3000, 3000, 20_001)
    _, info = envs.reset(options={"state": np.outer(angles, [0, 0, 1, 0])})
    np.testing.assert_allclose(info["height"], np.cos(angles), rtol=0, atol=1e-12)


def test_a_task_that_branches_on_its_state_is_told_what_to_use():
    with pytest.raises(TypeError, match="where"):
        bool(Tape()[0] > 1.0)
