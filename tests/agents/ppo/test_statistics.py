"""The features' running statistics: outliers, small sizes, and weights that were trained elsewhere."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from agents import FastPPO
from agents.ppo.policy import FastPolicy
from tests.agents.ppo.helpers import PROBES, batch, build


def tracked(rollouts):
    policy = FastPolicy(spaces.Box(-np.inf, np.inf, rollouts.shape[2:]), spaces.Discrete(2))
    for rollout in rollouts:
        policy.rollouts_seen += 1
        policy.track_features(th.tensor(rollout, dtype=th.float32))
    return policy


def normal_rollouts():
    return np.random.default_rng(0).normal(3, 1, (6, 1024, 2))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(exponent=st.integers(-12, 12))
def test_features_of_any_size_come_out_standard(exponent):
    rollouts = normal_rollouts() * 10.0**exponent
    everything = rollouts.reshape(-1, 2)
    features = tracked(rollouts).features(th.tensor(everything))
    np.testing.assert_allclose(
        features, (everything - everything.mean(0)) / everything.std(0), rtol=0.01, atol=1e-4
    )


@pytest.mark.parametrize("reading", [1e3, -1e30])
@pytest.mark.parametrize("rollout", [0, 1, 5])
def test_a_stray_reading_hardly_counts(rollout, reading):
    rollouts = normal_rollouts()
    rollouts[rollout, 77, 0] = reading
    policy = tracked(rollouts)
    np.testing.assert_allclose(policy.features_mean, 3, atol=0.05)
    np.testing.assert_allclose(policy.features_variance, 1, atol=0.1)


def test_a_feature_that_is_rare_or_starts_late_gets_its_true_variance():
    rollouts = normal_rollouts()
    rollouts[:, :, 0] = np.arange(1024) % 200 == 0
    rollouts[:3, :, 1] = 0.1
    np.testing.assert_allclose(tracked(rollouts).features_variance, rollouts.var(axis=(0, 1)), rtol=1e-3)


def clone(policy):
    optimiser = th.optim.Adam(policy.parameters(), 0.01)
    for _ in range(20):
        optimiser.zero_grad()
        (-policy.evaluate_actions(th.tensor(PROBES), th.tensor(PROBES[:, 2:3]).tanh())[1].mean()).backward()
        optimiser.step()


@pytest.mark.parametrize("steps_before", [0, 2000])
@pytest.mark.parametrize("rate", [0.0, 1e-9])
def test_a_cloned_policy_goes_on_seeing_what_it_was_cloned_on(rate, steps_before):
    agent = build()
    if steps_before:
        agent.learn(steps_before)
    clone(agent.policy)
    before = agent.predict(PROBES, deterministic=True)[0]
    agent.learning_rate = rate
    agent.learn(3000).save("model")
    after = FastPPO.load("model", batch()).learn(3000).predict(PROBES, deterministic=True)[0]
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_our_own_policy_keeps_its_statistics_at_a_rate_of_zero_and_only_then():
    build().learn(2000).save("model")
    mean = FastPPO.load("model").policy.features_mean
    assert FastPPO.load("model", batch(), learning_rate=0.0).learn(3000).policy.features_mean.equal(mean)
    assert not FastPPO.load("model", batch()).learn(3000).policy.features_mean.equal(mean)
