import numpy as np
import pytest

from agents import make_vec_env
from agents.real_ai_gym.flaws import FlawedTraining
from pendulum_envs import make_model
from tests.helpers import ACROBOT


def test_flaws_leave_the_first_env_moving_as_the_real_plant_and_change_others():
    flawed, real = FlawedTraining(make_vec_env(ACROBOT, 256), pushes=0.0).venv, make_vec_env(ACROBOT, 256)
    for env in (flawed, real):
        env.reset()
        env.set_attr("state", [1.0, 2.0, 3.0, -4.0])
    after = [env.step(np.full((256, 1), 0.5))[0] for env in (flawed, real)]
    same = np.isclose(*after, atol=1e-5).all(axis=1)
    assert same[0] and 0.05 < same.mean() < 0.4  # 0.9 ** 10 * 0.5 have no flaw
    assert flawed.batch.damping.min() < 0 < flawed.batch.damping.max()


def test_negative_damping_feeds_energy_in_as_positive_damping_takes_it_out():
    start, gains = np.array([2.0, 1.0, 3.0, -2.0]), []
    for damping in (-1e-4, 1e-4):
        model = make_model(ACROBOT, damping=damping)
        end = model.rollout(start, np.zeros((20, 1)))[0][-1]
        gains.append(model.task.plant.energy(end) - model.task.plant.energy(start))
    assert gains[0] > 0 and gains[0] == pytest.approx(-gains[1], rel=0.01)


def test_flaws_stay_within_what_another_plant_allows():
    env = FlawedTraining(make_vec_env("CoupledTriplePendulum-v0", 256, n_links=2, motors=[1]))
    assert env.venv.batch.friction.min() == 0 < env.venv.batch.friction.max()
