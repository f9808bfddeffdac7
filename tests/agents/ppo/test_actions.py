"""Every kind of action space, and of observation space."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common import env_util
from stable_baselines3.common.policies import BasePolicy

from agents import FastPPO
from tests.agents.ppo.helpers import PROBES, Bandit, Noise, On, after_a_rollout, build, flat


@pytest.mark.parametrize(
    ("observation_space", "observations", "action_space", "best"),
    [
        (
            spaces.Box(0, 1e6, (2, 1), float),
            [[[5e5], [3]], [[5.01e5], [3]]],
            spaces.Discrete(3, start=-4),
            [-4, -2],
        ),
        (spaces.Discrete(2), [0, 1], spaces.Box(100, 104, (2, 1)), [[[101], [103]], [[103], [102]]]),
        (
            spaces.Box(0, 255, (4, 4, 1), np.uint8),
            np.eye(2, 16).reshape(2, 4, 4, 1) * 9,
            spaces.Discrete(20),
            [19, 3],
        ),
        (spaces.Box(-1, 1, (1,)), [[1e-6], [2e-6]], spaces.Box(0, 4, (1,), np.uint8), [[1], [3]]),
        (spaces.Discrete(2, start=1), [1, 2], spaces.MultiDiscrete([3, 4], start=[5, -2]), [[5, 1], [7, -1]]),
        (
            spaces.MultiDiscrete([2, 3], start=[-1, 4]),
            [[-1, 6], [0, 4]],
            spaces.MultiBinary(2),
            [[0, 1], [1, 1]],
        ),
    ],
)
def test_other_spaces_and_scales(observation_space, observations, action_space, best):
    observations, best = np.array(observations, observation_space.dtype), np.array(best)
    env = env_util.make_vec_env(lambda: Bandit(observation_space, action_space, observations, best), 8)
    agent = build(env, n_steps=32, n_epochs=8).learn(6000)
    np.testing.assert_allclose(agent.predict(observations, deterministic=True)[0], best, atol=0.3)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-100, 100, (2,), np.int8),
        spaces.Box(np.float32([-0.3, 2]), np.float32([0.1, 2])),
        spaces.Box(0, 1, (2, 2), np.float64),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
    ],
    ids=str,
)
def test_every_action_is_a_member_of_its_space(space):
    taken = []
    agent = build(Noise(action_space=space), n_steps=20)
    agent.learn(20, On(step=lambda callback: taken.extend(callback.locals["clipped_actions"])))
    agent.policy.linears()[0][-1].weight.data *= 100  # to the limits
    observations = PROBES[:, :3]
    for deterministic in (True, False):
        taken.extend(agent.predict(observations, deterministic=deterministic)[0])
    assert all(space.contains(action) and action.dtype == space.dtype for action in taken)
    in_torch = BasePolicy.predict(agent.policy, observations, deterministic=True)[0]
    np.testing.assert_allclose(agent.predict(observations, deterministic=True)[0], in_torch, atol=1e-4)


@pytest.mark.parametrize(
    "case", ["shared and mirrored", "discrete and mirrored", "several choices", "switches", "uneven box"]
)
def test_the_distribution_is_that_of_predict_in_the_envs_units(case):
    agent = after_a_rollout(case)
    space = agent.action_space
    observations = flat(agent, "observations")[:50]
    with th.no_grad():
        distribution = agent.policy.get_distribution(observations)
        modes = distribution.mode().numpy()
        draws = np.array([distribution.sample().numpy() for _ in range(400)])
    if isinstance(space, spaces.Box):
        modes = modes.clip(space.low, space.high)
        draws = draws.clip(space.low, space.high)
    np.testing.assert_allclose(agent.predict(observations.numpy(), deterministic=True)[0], modes, atol=1e-4)
    predicted = agent.predict(np.tile(observations.numpy(), (400, 1)))[0].reshape(draws.shape)
    error_of_the_difference = np.sqrt((predicted.var(0) + draws.var(0)) / 400)
    assert (np.abs(predicted.mean(0) - draws.mean(0)) <= 5 * error_of_the_difference).all()


def test_the_log_has_the_deviation_in_the_envs_units():
    agent = FastPPO("MlpPolicy", "Pendulum-v1", n_steps=64, learning_rate=0.0, seed=0).learn(64)
    assert agent.logger.name_to_value["train/std"] == pytest.approx(2, rel=0.05)
    assert "train/std" not in build(Noise(), n_steps=8).learn(8).logger.name_to_value
