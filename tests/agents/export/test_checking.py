"""The check lets rounding pass, and nothing else."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.policies import ActorCriticPolicy

from agents.export import operators
from agents.export.checking import check_against_predict
from agents.export.controller import Controller
from tests.agents.export.helpers import assert_refused, small, vectors


def test_the_check_allows_either_side_of_a_rare_tie_and_nothing_else():
    agent = small(DQN, vectors(spaces.Discrete(2)), net_arch=[])
    layer = agent.q_net.q_net[0]
    layer.weight.data[0], layer.weight.data[1], layer.bias.data[:] = 0, 1, 0
    controller = Controller(agent)
    assert controller.predict(np.zeros((1, 6))) == 0
    assert check_against_predict(controller, lambda rows: 1.0 * (rows.sum(axis=1) >= 0), "it") == 0
    with pytest.raises(ValueError, match="it gives"):
        check_against_predict(controller, lambda rows: 1.0 * (rows.sum(axis=1) > 0.01), "it")


class Shifted(ActorCriticPolicy):
    def predict(self, *args, **kwargs):
        return super().predict(*args, **kwargs)[0] + 3e-4, None


def test_a_predict_that_adds_to_its_policy_is_refused():
    assert_refused(A2C(Shifted, vectors(spaces.Box(-1, 1))), "where predict gives")


def test_the_check_catches_faulty_c(monkeypatch):
    monkeypatch.setitem(operators.FORMULAS, "Tanh", ("sinf({0})",))
    assert_refused(small(A2C, vectors(spaces.Discrete(3))), "the C file gives")
