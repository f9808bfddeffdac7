"""FastPPO's compiled loss and its draws, against autograd and the torch policy."""

import math

import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from agents.ppo.network import torch_views
from agents.ppo.objective import STATISTICS
from tests.agents.ppo.helpers import CASES, after_a_rollout, flat, precisions
from tests.helpers import ROOT, run_python


def plain_losses(agent, batch):
    """PPO's losses as one would write them for autograd, in the order of STATISTICS."""
    policy = agent.policy
    observations = flat(agent, "observations")[batch]
    values, log_probs, entropy = policy.evaluate_actions(observations, flat(agent, "actions")[batch])
    std = th.tensor(0.0)
    if isinstance(agent.action_space, spaces.Box):
        std = policy.get_distribution(observations).distribution.stddev.mean()
        half_ranges = (agent.action_space.high - agent.action_space.low) / 2
        entropy = entropy - np.log(half_ranges).sum()  # the kernels' actions run from -1 to 1
    advantages = flat(agent, "advantages")[batch]
    old_values = flat(agent, "values")[batch]
    if agent.normalize_advantage:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio = (log_probs - flat(agent, "log_probs")[batch]).exp()
    clip = agent.clip_range(1)
    reach = agent.clip_range_vf(1) if agent.clip_range_vf else math.inf
    values = old_values + (values[:, 0] - old_values).clamp(-reach, reach)
    return [
        -th.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)).mean(),
        (((values - flat(agent, "returns")[batch]) / policy.value_std) ** 2).mean(),
        -entropy.mean(),
        (ratio - 1 - ratio.log()).mean(),
        ((ratio - 1).abs() > clip).float().mean(),
        std,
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
    for parameter, slopes in torch_views(learner.network, learner.linears, gradient):
        assert np.linalg.norm(slopes - parameter.grad.numpy()) < tolerance * parameter.grad.norm()
    whole = th.cat([parameter.grad.flatten() for parameter in agent.policy.parameters()]).norm()
    assert length == pytest.approx(whole.item(), rel=tolerance)


def test_a_cpu_without_avx512_gets_the_same_gradients(tmp_path):
    test = f"{ROOT}/tests/agents/ppo/test_objective.py::test_losses_and_gradients_equal_autograds"
    generic = {"NUMBA_CPU_NAME": "generic"}
    printed = run_python("-m", "pytest", "-p", "no:cacheprovider", test, "-k", "separate", env=generic)
    assert "1 passed, 1 skipped" in printed


@pytest.mark.parametrize("case", CASES)
def test_a_rollout_is_drawn_from_the_torch_policy(case):
    agent = after_a_rollout(case, precision="float32")
    actions = flat(agent, "actions")
    with th.no_grad():
        values, log_probs, entropy = agent.policy.evaluate_actions(flat(agent, "observations"), actions)
    np.testing.assert_allclose(flat(agent, "values"), values[:, 0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(flat(agent, "log_probs"), log_probs, atol=1e-4)
    surprise = -log_probs - entropy  # 0 on average, if the actions come from the distribution
    assert abs(surprise.mean()) < 4 * surprise.std() / math.sqrt(len(surprise))
