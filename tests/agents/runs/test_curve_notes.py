import pytest

from agents import RECIPES
from agents.runs.curve_notes import solved_return
from tests.helpers import CART_DOUBLE


@pytest.mark.parametrize(
    ("overrides", "level"),
    [
        ({}, -150),
        ({"env_kwargs.observation": "trig"}, -150),
        ({"env_kwargs.pole_mass": 0.5}, None),
        ({"env_kwargs.max_episode_steps": 200}, None),
        ({"env_kwargs.starts": "anywhere"}, None),
        ({"env_id": "TriplePendulum-v0"}, 3400),
        ({"env_id": CART_DOUBLE}, None),
        ({"env_id": "CartPole-v1"}, 475),
        ({"env_id": "Pendulum-v1"}, None),
    ],
)
def test_the_solved_level_is_drawn_only_where_it_holds(overrides, level):
    assert solved_return(RECIPES["ppo"].replace(**overrides)) == level
