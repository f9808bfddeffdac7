"""The NGnet agents under running normalisers. The bare env is the oracle."""

import io

import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3.common.vec_env import VecNormalize

from agents import make_vec_env
from tests.agents.ngnet.helpers import PROBES, both, greedy, short, trained
from tests.helpers import CART_POLE


@both
@pytest.mark.parametrize("library", ["sb3", "gymnasium"])
def test_running_normalisers_change_nothing_but_what_predict_takes(algorithm, library):
    if library == "sb3":
        env = VecNormalize(make_vec_env(CART_POLE, max_episode_steps=300))
    else:
        env = wrappers.NormalizeObservation(wrappers.NormalizeReward(short()))
    agent, bare = trained(env, algorithm), trained(short(), algorithm)
    normalised = (PROBES - env.obs_rms.mean) / np.sqrt(env.obs_rms.var)
    agent.save(file := io.BytesIO())
    assert np.abs(greedy(bare, PROBES)).max() > 0.1
    for model in (agent, algorithm.load(file)):
        np.testing.assert_allclose(greedy(model, normalised), greedy(bare, PROBES), atol=0.01)
        np.testing.assert_allclose(model.policy.value(normalised), bare.policy.value(PROBES), atol=0.05)
