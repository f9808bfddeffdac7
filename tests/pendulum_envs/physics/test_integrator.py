"""The default substeps keep the integration accurate and stable."""

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import (
    ACROBOT,
    CART_DOUBLE,
    CART_POLE,
    CART_TRIPLE,
    CHAINS,
    FURUTA,
    QUADRUPLE,
)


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
