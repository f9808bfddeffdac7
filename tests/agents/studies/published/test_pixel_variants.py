import pytest

from agents.studies import STUDIES
from tests.agents.encoded.helpers import act


@pytest.mark.parametrize("name", ["pixels", "pixels-raw", "pixels-ngnet", "any-agent"])
def test_every_variant_of_the_studies_acts(name):
    for recipe in STUDIES[name].variants.values():
        agent = recipe.build(0)
        assert act(agent, agent.get_env().reset())[0] in agent.action_space
