import gymnasium as gym
import numpy as np
import pytest
import torch as th

from agents.real_ai_gym.balancer import Balancer
from pendulum_envs import make_model
from tests.helpers import ACROBOT


def elbow_speeds(act, **options):
    """Of 64 acrobots, over the last half of 4 s from near upright. NaN if any falls."""
    envs = gym.make_vec(ACROBOT, 64, dt=0.002, max_episode_steps=-1, **options)
    seen, states = envs.reset(seed=0, options={"state": [0.01, 0, 0, 0]})[0], []
    for _ in range(2000):
        seen = envs.step(act(th.as_tensor(seen)).numpy())[0]
        states.append(envs.state)
    late = np.array(states[1000:])
    return np.where(np.abs(late[..., 0]) < 1, late[..., 3] - late[..., 1], np.nan)


def balancer_for(env_id, **constants):
    balancer = Balancer()
    balancer.fit(make_model(env_id, dt=0.002, **constants).task)
    return balancer


def test_the_balancer_shakes_less_than_its_own_linear_law_under_noise_on_the_speeds():
    balancer, noise = balancer_for(ACROBOT), {"observation_noise": (0, 0.1, 0, 0.1)}
    gains = th.autograd.functional.jacobian(lambda seen: balancer(seen, th.zeros(1, 1)), th.zeros(1, 4))
    linear = elbow_speeds(lambda seen: seen @ gains.reshape(4, 1), **noise)
    assert elbow_speeds(lambda seen: balancer(seen, th.zeros(64, 1)), **noise).std() < 0.75 * linear.std()


@pytest.mark.parametrize("length", [0.15, 1.0])
def test_the_balancer_holds_other_acrobots_and_leaves_the_rest_to_the_other_law(length):
    plant = {"link_lengths": length, "link_masses": 0.5, "link_coms": None, "link_inertias": None}
    balancer, other = balancer_for(ACROBOT, **plant), th.full((1, 1), 0.3)
    assert np.abs(elbow_speeds(lambda seen: balancer(seen, th.zeros(64, 1)), **plant)).max() < 0.1
    assert balancer(th.tensor([[3.0, 0, 3.0, 0]]), other).item() == pytest.approx(0.3, abs=0.01)
