import gymnasium as gym
import numpy as np
import pytest

from agents import (
    EncodedObservation,
)
from agents.encoded.policy import EncodedPolicy
from tests.agents.encoded.helpers import act, build, make_env, seen
from tests.helpers import CART_POLE


def test_bad_observations_are_refused():
    model = build()
    for observation, message in ((np.zeros(5), "shape"), (np.full(6, np.nan), "NaN"), ((0, {}), "alone")):
        with pytest.raises(ValueError, match=message):
            model.predict(observation)


def test_parameters_and_policies_travel(tmp_path):
    model, other, observations = build().learn(200), build(seed=1), seen(make_env())
    other.set_parameters(model.get_parameters())
    model.policy.save(tmp_path / "policy")
    for twin in (other, EncodedPolicy.load(tmp_path / "policy")):
        assert np.array_equal(act(twin, observations), act(model, observations))
    coded = EncodedObservation(gym.make(CART_POLE, sensors=6), model)
    assert coded.reset(seed=0)[0] in coded.observation_space
