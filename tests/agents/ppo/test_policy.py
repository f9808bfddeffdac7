"""The policy's `predict`, and its files."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import NatureCNN

from agents import FastPPO, SwingUpFeatures, make_vec_env
from agents.ppo.policy import FastPolicy
from tests.agents.ppo.helpers import PROBES, Bandit, build
from tests.helpers import CART_DOUBLE, ROOT, assert_same


def test_an_extractor_with_weights_is_refused():
    env = Bandit(spaces.Box(0, 255, (1, 40, 40), np.uint8), spaces.Discrete(2), None, None)
    with pytest.raises(ValueError, match="features_extractor_class"):
        build(env, policy_kwargs={"features_extractor_class": NatureCNN})


@pytest.mark.parametrize("discrete_actions", [None, 5])
@pytest.mark.parametrize(
    "policy_kwargs",
    [
        {},
        {"normalize_features": False, "net_arch": []},
        {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}},
    ],
)
def test_predict_in_numpy_gives_what_sb3s_gives_in_torch(discrete_actions, policy_kwargs):
    env = make_vec_env(CART_DOUBLE, 19, discrete_actions=discrete_actions)
    policy = build(env, policy_kwargs=policy_kwargs).learn(1000).policy
    policy.linears()[0][-1].weight.data *= 30  # past the limits, and with no word to the policy
    for seen in (PROBES, PROBES[0], PROBES[:1], 100 * PROBES.astype(float)):
        ours, theirs = (
            kind.predict(policy, seen, deterministic=True)[0] for kind in (FastPolicy, BasePolicy)
        )
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("kind", [np.array, list])
def test_predict_refuses_an_observation_that_is_not_finite(kind, deterministic):
    with pytest.raises(ValueError, match="NaN or infinite"):
        build().predict(kind([np.inf, 0, 0, 0, 0, 0]), deterministic=deterministic)


def test_a_policy_of_release_0_2_0_still_tracks_its_features():
    agent = FastPPO.load(ROOT / "tests/stored/v1/0.2.0/fast_ppo.zip")
    assert not agent.policy.was_trained_elsewhere()


def test_a_pickle_without_what_was_added_since_0_2_0_predicts_the_same():
    policy = build().learn(2000).policy
    old = copy.deepcopy(policy)
    del old.action_coding, old._built_shapes, old.features_epsilon, old.actor_checksum
    opened = copy.deepcopy(old)
    opened.check_is_plain()
    assert_same(opened.predict(PROBES, deterministic=True)[0], policy.predict(PROBES, deterministic=True)[0])
