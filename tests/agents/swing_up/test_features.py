import numpy as np
import pytest
import torch as th

from agents import FastPPO, SwingUpFeatures, make_vec_env
from tests.helpers import CART_POLE, COUPLED, FURUTA, TRANSITIONS


@pytest.mark.parametrize("env_id", [CART_POLE, FURUTA, COUPLED, TRANSITIONS])
def test_a_mirrored_policy_moves_a_mirrored_plant_the_mirrored_way(env_id):
    env, options = (
        make_vec_env(env_id, 2, starts="anywhere"),
        {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}},
    )
    agent = FastPPO("MlpPolicy", env, policy_kwargs=options, n_steps=64, seed=0).learn(500)
    first, size = env.reset()[0], env.batch.state.shape[1]
    goals = np.array([first[size:]] * 2) if env_id == TRANSITIONS else None
    observations = env.restart(np.arange(2), np.array([first[:size], -first[:size]]), goals)
    for _ in range(10):
        actions = agent.predict(observations, deterministic=True)[0]
        observations = env.step(actions)[0]
    assert np.abs(actions).min() > 1e-4
    np.testing.assert_allclose(observations[0, :size], -observations[1, :size], atol=1e-4)
    extractor = agent.policy.features_extractor
    np.testing.assert_allclose(
        extractor.compute(np, observations), extractor(th.tensor(observations)), atol=1e-5
    )
