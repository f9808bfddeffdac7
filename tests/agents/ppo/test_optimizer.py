"""Adam against SB3's own update, and Muon against a singular value decomposition."""

import copy

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3 import PPO

from agents import FastPPO
from agents.ppo import optimizer
from agents.ppo.learner import Learner
from agents.ppo.network import torch_views
from tests.agents.ppo.helpers import after_a_rollout, flat, precisions


def test_an_update_with_adam_equals_sb3s():
    agent = after_a_rollout("separate", precision="float32", optimizer="adam", batch_size=53 * 47, n_epochs=3)
    agent.moments.values.zero_()
    agent.moments.steps.zero_()
    before, oracle = agent.policy.parameters_to_vector(), PPO("MlpPolicy", agent.env, n_epochs=3)
    oracle.policy, oracle.rollout_buffer = copy.deepcopy(agent.policy), copy.deepcopy(agent.rollout_buffer)
    oracle.policy.track_returns(flat(agent, "returns"))
    oracle.policy.optimizer = th.optim.Adam(oracle.policy.parameters(), betas=(0.9, 0.99))
    oracle.batch_size = agent.batch_size
    oracle.ent_coef = agent.ent_coef
    oracle.lr_schedule = agent.lr_schedule
    oracle.vf_coef = agent.vf_coef / oracle.policy.value_std.item() ** 2
    oracle.max_grad_norm = agent.max_grad_norm = 0.05
    oracle.set_logger(agent.logger)
    oracle.train()
    agent.train()
    step, expected = (model.policy.parameters_to_vector() - before for model in (agent, oracle))
    assert np.linalg.norm(step - expected) < 1e-3 * np.linalg.norm(expected)


@precisions
def test_muons_step_is_the_momentum_with_its_singular_values_near_one(precision):
    policy = FastPPO("MlpPolicy", gym.make("Pendulum-v1"), policy_kwargs={"net_arch": [100, 40]}).policy
    learner, rng = Learner(policy, precision == "bfloat16"), np.random.default_rng(0)
    learner.read_policy()
    size, momentum, weight = len(learner.network.parameters), 0.0, learner.linears[1].weight
    gradient, moments = np.zeros(size, np.float32), np.zeros((2, size), np.float32)
    slopes = dict(torch_views(learner.network, learner.linears, gradient))[weight]
    for count in (1, 2, 3):
        slopes[:] = rng.normal(size=(40, 100)) * np.geomspace(1, 0.3, 40)[:, None]
        before = weight.detach().numpy().copy()
        learner.step(gradient, moments, 0.01, count, muon=True)
        learner.write_policy()
        momentum = optimizer.MOMENTUM * momentum + slopes
        left, values, right = np.linalg.svd(slopes + optimizer.MOMENTUM * momentum, full_matrices=False)
        values, (a, b, c) = values / np.linalg.norm(values), optimizer.QUINTIC
        for _ in range(optimizer.ITERATIONS):
            values = a * values + b * values**3 + c * values**5
        assert 0.65 < values.min() < values.max() < 1.25
        expected, step = 0.01 * 0.2 * 10 * (left * values) @ right, before - weight.detach().numpy()
        tolerance = 1e-3 if precision == "float32" else 0.05
        assert np.linalg.norm(step - expected) < tolerance * np.linalg.norm(expected)
