import pytest

from agents import RECIPES, FastPPO, make_agent
from agents.recipes.catalogue import BEST_RECIPES, get_recipe
from pendulum_envs import TASKS
from tests.helpers import CART_DOUBLE


@pytest.mark.parametrize("env_id", TASKS)
def test_each_of_our_ids_stands_for_a_recipe_made_for_it(env_id):
    for spelling in (env_id, f"pendulum_envs:{env_id}", f"pendulum_envs/{env_id}"):
        assert get_recipe(spelling) == RECIPES[BEST_RECIPES[env_id]]


def test_any_other_id_gets_fast_ppo():
    agent = make_agent("CartPole-v1", gamma=0.5)
    assert (type(agent), agent.gamma, agent.env.get_attr("spec")[0].id) == (FastPPO, 0.5, "CartPole-v1")


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("TriplePendulum", {}, "did you mean TriplePendulum-v0"),
        ("CliffWalking-v1", {}, "no time limit"),
        (CART_DOUBLE, {"env_id": "CartPole-v1"}, "named twice"),
        ("cart-quintuple", {"env_id": CART_DOUBLE}, "n_links=5"),
        (FastPPO, {}, "a recipe's name"),
    ],
)
def test_what_names_no_one_recipe_is_refused(name, overrides, words):
    with pytest.raises((ValueError, TypeError), match=words):
        get_recipe(name, **overrides)


def test_a_changed_plant_keeps_the_recipes_own_env_kwargs():
    assert get_recipe("cart-quintuple", env_kwargs={"gravity": 9.0}).env_kwargs == {
        "n_links": 5,
        "gravity": 9.0,
    }
    assert get_recipe("ae-sensors", env_kwargs={"sensors": 8}).env_kwargs == {"sensors": 8}
    with pytest.raises(ValueError, match="n_links=5"):
        get_recipe("cart-quintuple", env_id=CART_DOUBLE, env_kwargs={"gravity": 9.0})
