"""Agents that are no function from one array to another are refused."""

import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN

from agents import FastPPO, TrajectoryController
from tests.agents.export.helpers import Plain, assert_refused, small, vectors


def diverged():
    agent = small(DQN, vectors(spaces.Discrete(2)))
    agent.q_net.q_net[0].bias.data[0] = np.nan
    return agent


REFUSED = {
    "recurrent": lambda: RecurrentPPO("MlpLstmPolicy", vectors()),
    "action masks": lambda: MaskablePPO("MlpPolicy", vectors(spaces.Discrete(2))),
    "Dict": lambda: A2C("MultiInputPolicy", Plain(spaces.Dict(a=spaces.Discrete(2)), spaces.Discrete(2))),
    "FastPPO: its observation_space is a Dict": lambda: FastPPO(
        "MultiInputPolicy", Plain(spaces.Dict(a=spaces.Discrete(2)), spaces.Discrete(2))
    ),
    "TrajectoryController: it keeps a clock": lambda: TrajectoryController(*[np.zeros(1)] * 4),
    "got a function": lambda: vectors,
    "q_net.0.bias holds NaN": diverged,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_expressed_is_refused_by_name(cause):
    assert_refused(REFUSED[cause](), cause)
