"""FastPPO's compiled arithmetic, against autograd, SB3's own PPO and a singular value decomposition."""

import copy
import math

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO

from agents import FastPPO, make_vec_env
from agents.ppo import optimizer
from agents.ppo.learner import Learner
from agents.ppo.network import torch_views
from agents.ppo.objective import STATISTICS
from agents.ppo.products import HAS_BFLOAT16
from agents.swing_up.features import SwingUpFeatures
from tests.helpers import CART_DOUBLE, COUPLED, ROOT, run_python

MIRRORED = {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}}
CASES = {
    "separate": (CART_DOUBLE, {}, {"net_arch": {"pi": [80, 7], "vf": [33]}}),
    "shared and mirrored": (COUPLED, {}, {"net_arch": [64, 128, 20], "share_trunk": True, **MIRRORED}),
    "discrete": (COUPLED, {"discrete_actions": 3}, {"net_arch": [40]}),
    "discrete and mirrored": (COUPLED, {"discrete_actions": 2}, {"share_trunk": True, **MIRRORED}),
    "linear": (CART_DOUBLE, {}, {"net_arch": [], "normalize_features": False}),
}
needs_bfloat16 = pytest.mark.skipif(not HAS_BFLOAT16, reason="this CPU has no bfloat16")
precisions = pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=needs_bfloat16)])


def after_a_rollout(case, **settings):
    """An agent that has learned a little, and holds a rollout that it has not learned from."""
    env_id, env_kwargs, policy_kwargs = CASES[case]
    env = make_vec_env(env_id, 53, max_episode_steps=17, start_noise=1.0, **env_kwargs)
    settings = {"n_steps": 47, "n_epochs": 1, "learning_rate": 3e-3, "ent_coef": 0.05} | settings
    agent = FastPPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=0, **settings).learn(4000)
    agent.collect_rollouts(agent.env, agent._init_callback(None), agent.rollout_buffer, agent.n_steps)
    return agent


def flat(agent, name):
    array = getattr(agent.rollout_buffer, name)
    return th.as_tensor(array.reshape(-1, *array.shape[2:]))


def plain_losses(agent, batch):
    """PPO's losses as one would write them for autograd, in the order of STATISTICS."""
    actions, policy = flat(agent, "actions")[batch], agent.policy
    values, log_probs, entropy = policy.evaluate_actions(
        flat(agent, "observations")[batch], actions[:, 0] if policy.choices else actions
    )
    advantages, old_values = flat(agent, "advantages")[batch], flat(agent, "values")[batch]
    if agent.normalize_advantage:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio, clip = (log_probs - flat(agent, "log_probs")[batch]).exp(), agent.clip_range(1)
    reach = agent.clip_range_vf(1) if agent.clip_range_vf else math.inf
    values = old_values + (values[:, 0] - old_values).clamp(-reach, reach)
    return [
        -th.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)).mean(),
        (((values - flat(agent, "returns")[batch]) / policy.value_std) ** 2).mean(),
        -entropy.mean(),
        (ratio - 1 - ratio.log()).mean(),
        ((ratio - 1).abs() > clip).float().mean(),
    ]


@precisions
@pytest.mark.parametrize("case", CASES)
def test_losses_and_gradients_equal_autograds(case, precision):
    options = {"clip_range_vf": 0.2, "normalize_advantage": False} if "mirrored" in case else {}
    agent, tolerance = after_a_rollout(case, precision=precision, **options), 1e-4
    if precision == "bfloat16":
        tolerance = 0.15  # a rounded sample can fall on the other side of a clip or a ReLU
    agent.train()  # the policy moves, so that some samples are clipped
    agent.clip_range = lambda _: 0.03
    learner, batch = agent._learner, np.random.default_rng(0).permutation(53 * 47)[:2101]
    gradient, length, statistics = learner.gradient(agent._samples, agent._loss(), batch, math.inf)
    losses = plain_losses(agent, batch)
    (losses[0] + agent.vf_coef * losses[1] + agent.ent_coef * losses[2]).backward()
    assert 0.02 < losses[STATISTICS.index("clip_fraction")] < 0.98
    np.testing.assert_allclose(statistics, th.stack(losses).detach(), rtol=tolerance, atol=tolerance / 100)
    for parameter, own in torch_views(learner.network, learner.linears, gradient):
        assert np.linalg.norm(own - parameter.grad.numpy()) < tolerance * parameter.grad.norm()
    whole = th.cat([parameter.grad.flatten() for parameter in agent.policy.parameters()]).norm()
    assert length == pytest.approx(whole.item(), rel=tolerance)


def test_a_cpu_without_avx512_gets_the_same_gradients(tmp_path):
    test = f"{ROOT}/tests/agents/ppo/test_kernels.py::test_losses_and_gradients_equal_autograds"
    generic = {"NUMBA_CPU_NAME": "generic"}
    printed = run_python("-m", "pytest", "-p", "no:cacheprovider", test, "-k", "separate", env=generic)
    assert "1 passed, 1 skipped" in printed


@pytest.mark.parametrize("case", CASES)
def test_a_rollout_is_drawn_from_the_torch_policy(case):
    agent = after_a_rollout(case, precision="float32")
    actions = flat(agent, "actions")[:, 0] if agent.policy.choices else flat(agent, "actions")
    with th.no_grad():
        values, log_probs, entropy = agent.policy.evaluate_actions(flat(agent, "observations"), actions)
    np.testing.assert_allclose(flat(agent, "values"), values[:, 0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(flat(agent, "log_probs"), log_probs, atol=1e-4)
    surprise = -log_probs - entropy  # 0 on average, if the actions come from the distribution
    assert abs(surprise.mean()) < 4 * surprise.std() / math.sqrt(len(surprise))


def test_an_update_with_adam_equals_sb3s():
    agent = after_a_rollout("separate", precision="float32", optimizer="adam", batch_size=53 * 47, n_epochs=3)
    agent.moments.values.zero_(), agent.moments.steps.zero_()
    before, oracle = agent.policy.parameters_to_vector(), PPO("MlpPolicy", agent.env, n_epochs=3)
    oracle.policy, oracle.rollout_buffer = copy.deepcopy(agent.policy), copy.deepcopy(agent.rollout_buffer)
    oracle.policy.track_returns(flat(agent, "returns"))
    oracle.policy.optimizer = th.optim.Adam(oracle.policy.parameters(), betas=(0.9, 0.99))
    oracle.batch_size, oracle.ent_coef, oracle.lr_schedule = (
        agent.batch_size,
        agent.ent_coef,
        agent.lr_schedule,
    )
    oracle.vf_coef = agent.vf_coef / oracle.policy.value_std.item() ** 2
    oracle.max_grad_norm = agent.max_grad_norm = 0.05
    oracle.set_logger(agent.logger)
    oracle.train(), agent.train()
    own, expected = (model.policy.parameters_to_vector() - before for model in (agent, oracle))
    assert np.linalg.norm(own - expected) < 1e-3 * np.linalg.norm(expected)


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
