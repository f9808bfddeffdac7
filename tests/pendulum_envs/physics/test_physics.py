import json
import math

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pendulum_envs.physics.arithmetic import wrap
from tests import mujoco_model
from tests.helpers import (
    ACROBOT,
    CART_DOUBLE,
    CART_POLE,
    CART_TRIPLE,
    CHAINS,
    COUPLED,
    FURUTA,
    PENDUBOT,
    QUADRUPLE,
    ROOT,
    TRANSITIONS,
    TRIPLE,
)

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
    (QUADRUPLE, {}, ([0.1] * 4, [0.5] * 4, 1, 40, 0, [], 0.002, 9.8)),
    (TRANSITIONS, UNEQUAL, ([0.4, 0.15, 0.3], [0.9, 0.5, 0.7], 1, 30, 0, [], 0.002, 7)),
]
# RealAIGym gives inertias about the joints.
MASSES, COMS = np.array([0.5234602302310271, 0.6255677234174437]), np.array([0.2, 0.25569305436052964])
REAL_AI_GYM = {"coms": COMS, "inertias": [0.031887199591513114, 0.05086984812807257] - MASSES * COMS**2}
RIGS = [
    (ACROBOT, {}, (MASSES, [0.2, 0.3], None, 0, 6, [1], 0, 9.81), REAL_AI_GYM),
    (PENDUBOT, {}, (MASSES, [0.2, 0.3], None, 0, 6, [0], 0, 9.81), REAL_AI_GYM),
    (
        CART_POLE,
        {"dt": 0.025, "pole_com": 0.8, "pole_inertia": 0, "damping": 0.01, "cart_damping": 0.7},
        ([0.1], [1], 1, 10, 0, [], 0.01, 9.8),
        {"coms": [0.8], "inertias": [0], "cart_damping": 0.7},
    ),
    (
        CART_TRIPLE,
        UNEQUAL
        | {"link_coms": [0.2, 0.4, 0.6], "link_inertias": [0.02, 0.001, 0.03], "damping": [0.02, 0, 0.01]},
        ([0.4, 0.15, 0.3], [0.9, 0.5, 0.7], 1, 30, 0, [], [0.02, 0, 0.01], 7),
        {"coms": [0.2, 0.4, 0.6], "inertias": [0.02, 0.001, 0.03]},
    ),
]


def assert_follows_mujoco_for_a_second(env, model, on_cart):
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    start = rng.uniform(-2, 2, 2 * model.nq)
    env.reset(options={"state": start})
    mujoco_model.set_state(data, start, on_cart)
    for _ in range(round(1 / env.dt)):
        data.ctrl[:] = action = rng.uniform(-1, 1, model.nu)
        env.step(action)
        mujoco.mj_step(model, data, env.substeps)
        np.testing.assert_allclose(env.state, mujoco_model.get_state(data, on_cart), rtol=0, atol=1e-8)

    def mujoco_energy(state):
        mujoco_model.set_state(data, state, on_cart)
        mujoco.mj_forward(model, data)
        return data.energy.sum()

    hanging = np.pi * env.observation_periodic[: len(start)]
    assert env.task.plant.energy(start) == pytest.approx(mujoco_energy(start) - mujoco_energy(hanging))


@pytest.mark.parametrize(("env_id", "options", "plant", "rig"), [(*plant, {}) for plant in PLANTS] + RIGS)
def test_each_chain_follows_mujoco(env_id, options, plant, rig):
    env = gym.make(env_id, **options).unwrapped
    assert env.dt == options.get("dt", 0.01 if env_id in (CART_POLE, ACROBOT, PENDUBOT) else 0.02)
    model = mujoco_model.build(*plant, env.dt / env.substeps, **rig)
    assert_follows_mujoco_for_a_second(env, model, int(plant[2] is not None))


@pytest.mark.parametrize(
    ("options", "plant"),
    [
        ({}, (0.095, 0.085, 0.024, 0.0645, 0.024 * 0.129**2 / 12, (2.7e-4, 5e-5), 8.4, 0.042, 3, 9.81)),
        (
            {"arm_mass": 0.2, "arm_length": 0.15, "pole_mass": 0.06, "pole_com": 0.1, "pole_inertia": 2e-4}
            | {"damping": [1e-3, 0], "resistance": 3, "motor_constant": 0.06, "max_voltage": 5, "gravity": 7},
            (0.2, 0.15, 0.06, 0.1, 2e-4, (1e-3, 0), 3, 0.06, 5, 7),
        ),
    ],
)
def test_the_furuta_follows_mujoco(options, plant):
    env = gym.make(FURUTA, **options).unwrapped
    assert_follows_mujoco_for_a_second(env, mujoco_model.build_furuta(*plant, 0.01 / env.substeps), 1)


def test_friction_follows_mujoco_given_the_same_forces():
    def rub(_, data):
        speeds = data.qvel
        data.qfrc_passive -= [0.4, 0.02, 0.005] * speeds / np.hypot(speeds, [0.01, 0.05, 0.05])

    env = gym.make(CART_DOUBLE, cart_friction=0.4, friction=[0.02, 0.005]).unwrapped
    model = mujoco_model.build([0.1] * 2, [0.75] * 2, 1, 20, 0, [], 0.002, 9.8, 0.02 / env.substeps)
    mujoco.set_mjcb_passive(rub)
    try:
        assert_follows_mujoco_for_a_second(env, model, 1)
    finally:
        mujoco.set_mjcb_passive(None)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [(env_id, {}) for env_id in (CART_POLE, *CHAINS, QUADRUPLE, ACROBOT)]
    + [(env_id, {"link_lengths": 0.05}) for env_id in (*CHAINS, QUADRUPLE)]
    + [
        (CART_POLE, {"pole_length": 0.05}),
        (CART_POLE, {"dt": 0.05}),
        (CART_TRIPLE, {"link_lengths": [0.05, 0.5, 0.5]}),
        (CART_DOUBLE, {"link_masses": [0.5, 0.02]}),
        (FURUTA, {"motor_constant": 1e-9, "arm_limit": 1e6}),
    ],
)
def test_energy_drifts_less_than_a_thousandth_in_a_fall_from_the_top(env_id, options):
    endless = {"track_limit": 1e6} if env_id.startswith("Cart") else {}
    envs = gym.make_vec(env_id, 64, upright_starts=1.0, upright_noise=0.3, damping=0.0, **options | endless)
    envs.reset(seed=0)
    start = envs.task.plant.energy(envs.state.T)
    for _ in range(envs.spec.max_episode_steps):
        envs.step(np.zeros(envs.action_space.shape))
    assert np.abs(envs.task.plant.energy(envs.state.T) / start - 1).max() < 1e-3


@pytest.mark.parametrize(
    "options", [{"damping": 2.0}, {"friction": 0.3}, {"cart_friction": 40.0}, {"link_masses": 1e-3}]
)
def test_stiff_plants_only_ever_lose_energy_at_the_default_substeps(options):
    envs = gym.make_vec(CART_DOUBLE, 16, starts="anywhere", track_limit=1e6, **options)
    envs.reset(seed=0)
    energies = [envs.step(np.zeros((16, 1))) and envs.task.plant.energy(envs.state.T) for _ in range(100)]
    assert (np.diff(energies, axis=0) < 1e-6 * energies[0]).all()


@pytest.mark.parametrize("case", json.loads((ROOT / "tests/released_trajectories.json").read_text()))
def test_the_released_ids_give_the_released_trajectories(case):
    """The second episode of a seed, as release 0.1.0 played it. Other CPUs may round otherwise."""
    env = gym.make(case["id"], **case["options"])
    env.reset(seed=3)
    total, _ = 0.0, env.reset()
    for step in range(60):
        shape = env.action_space.shape
        observation, reward, *_ = env.step(np.full(shape, math.sin(step / 3)) if shape else step // 7 % 2)
        total += reward
    np.testing.assert_allclose([*env.unwrapped.state, total], case["state and return"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(observation, case["observation"], rtol=0, atol=1e-5)


def _pumping(envs):
    """Every motor pushes the way that adds energy; a cart also turns back before the end of its track."""
    chain, state = envs.task.plant, envs.state
    spins, angles = np.transpose(chain.spins(state.T)), np.transpose(chain.angles(state.T))
    if not chain.first_link:
        return np.sign(np.diff(spins, prepend=0) + 1e-9)
    lean = (spins * np.cos(angles)) @ chain.moments()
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
def test_wrap_keeps_the_direction(angle):
    assert abs(wrap(angle)) <= math.pi + 1e-9
    assert math.sin(wrap(angle)) == pytest.approx(math.sin(angle), abs=1e-12)


def test_the_compiled_cosine_matches_the_library():
    envs, angles = gym.make_vec(CART_POLE, 20_001), np.linspace(-3000, 3000, 20_001)
    _, info = envs.reset(options={"state": np.outer(angles, [0, 0, 1, 0])})
    np.testing.assert_allclose(info["height"], np.cos(angles), rtol=0, atol=1e-12)
