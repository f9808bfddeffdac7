import pytest

from agents import make_agent


@pytest.fixture(scope="package")
def agent():
    return make_agent("pendubot", 0, n_envs=1024, plan_guesses=25, plan_seconds=1.5).learn(3_000_000)
