import numpy as np
import pytest
from stable_baselines3.common.buffers import ReplayBuffer

from agents import RECIPES, evaluate, make_agent
from agents.studies import grid


def test_no_override_undoes_another():
    recipe = RECIPES["ngnet"].replace(**{"env_kwargs.pole_mass": 0.2, "env_kwargs": {"cart_mass": 2}})
    assert recipe.env_kwargs == {"pole_mass": 0.2, "cart_mass": 2}
    choices = {"replay_buffer_class": ["ReplayBuffer"]}
    (recipe,) = grid("dqn", choices, {"replay_buffer_kwargs.handle_timeout_termination": False}).values()
    assert recipe.settings["replay_buffer_kwargs"] == {"handle_timeout_termination": False}


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_acts_on_its_envs_observations(name):
    recipe = RECIPES[name]
    assert np.isfinite(evaluate(make_agent(name, 0), recipe.env_id, 1, **recipe.env_kwargs).mean_return)


def test_overrides_reach_their_place_and_leave_the_table_alone():
    agent = make_agent(
        "dqn", gamma=0.5, n_envs=2, **{"replay_buffer_kwargs.n_episodes": 7, "env_kwargs.power": 0.01}
    )
    assert (agent.gamma, agent.n_envs, agent.env.get_attr("task")[0].power) == (0.5, 2, 0.01)
    assert (agent.replay_buffer.n_episodes, agent.replay_buffer.recent_episodes) == (7, 50)
    assert make_agent("dqn").replay_buffer.n_episodes == 100
    assert (
        type(make_agent("dqn", replay_buffer_class="ReplayBuffer", buffer_size=80).replay_buffer)
        is ReplayBuffer
    )
    for call, words in ((lambda: make_agent("dqm"), "ngnet"), (lambda: make_agent("ae", gama=1), "gama")):
        with pytest.raises((ValueError, TypeError), match=words):
            call()
