import numpy as np
import pytest

from agents import make_agent
from agents.autoencoder.network import Autoencoder


@pytest.mark.parametrize("raw_actor", [True, False])
@pytest.mark.parametrize(("state_size", "latent_dim"), [(40, 3), (2, 3), (4, 2), (4, 8)])
def test_an_autoencoder_of_another_size_is_refused(raw_actor, state_size, latent_dim):
    agent = make_agent("ae", 0, raw_actor=raw_actor)
    agent.policy.autoencoder = Autoencoder([False] * state_size, latent_dim, 8, np.random.default_rng(0))
    for use in (agent.predict, agent.encode, lambda _: agent.learn(1000)):
        with pytest.raises(ValueError, match="does not fit a policy"):
            use(np.zeros(4))


def test_encode_refuses_what_is_no_observation():
    agent = make_agent("ae", 0)
    for observation, message in (([0.0] * 3, "shape"), ([np.nan] * 4, "NaN"), ((np.zeros(4), {}), "alone")):
        with pytest.raises(ValueError, match=message):
            agent.encode(observation)
