"""The equations of motion, against MuJoCo."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from tests import mujoco_model
from tests.helpers import (
    ACROBOT,
    CART_DOUBLE,
    CART_POLE,
    CART_TRIPLE,
    COUPLED,
    FURUTA,
    PENDUBOT,
    QUADRUPLE,
    TRANSITIONS,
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
