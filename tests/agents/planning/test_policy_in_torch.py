"""PlanImitation's policy under torch's own tools."""

import pytest

from agents import PlanImitation
from tests.agents.torch_tools import assert_torchs_tools_give_the_action_of_predict
from tests.helpers import ROOT


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_torchs_tools_give_the_action_of_predict():
    agent = PlanImitation.load(ROOT / "tests/stored/v1/imitation")
    agent.policy.network[-1].weight.data *= 20  # far past the motor's limit
    assert_torchs_tools_give_the_action_of_predict(agent)
