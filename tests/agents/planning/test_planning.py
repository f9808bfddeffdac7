import gymnasium as gym
import numpy as np
import pytest

from agents import PlanImitation, TrajectoryController, evaluate, make_agent, make_vec_env
from tests.helpers import CART_DOUBLE, CART_POLE, CHAINS, COUPLED, FURUTA, PENDUBOT, TRIPLE, same_weights


@pytest.mark.parametrize("env_id", [*CHAINS, PENDUBOT, FURUTA])
def test_the_planned_controller_solves_each_chain(env_id):
    assert evaluate(TrajectoryController.plan(gym.make(env_id).unwrapped.task, 4.0, seed=0), env_id).solved


def test_a_network_learns_the_double_pole_and_survives_saving():
    agent = make_agent("cart-double-imitation", 0).learn(1_000_000)
    assert evaluate(agent, CART_DOUBLE).solved
    agent.save("model")
    loaded = PlanImitation.load("model", make_vec_env(CART_DOUBLE, 4))
    assert same_weights(agent, loaded) and not same_weights(agent, loaded.learn(400))
    np.testing.assert_array_equal(loaded.teacher.gains, agent.teacher.gains)


def test_what_cannot_be_planned_is_refused():
    with pytest.raises(ValueError, match="rigid chain"):
        TrajectoryController.plan(gym.make(TRIPLE).unwrapped.task)
    with pytest.raises(ValueError, match="more time"):
        TrajectoryController.plan(gym.make(CART_DOUBLE, max_force=0.1).unwrapped.task, 0.2, seed=0)


def test_a_plan_that_is_returned_holds_to_the_end():
    acrobot = {"n_links": 2, "link_masses": [1.0, 0.5], "motors": [1]}
    controller = TrajectoryController.plan(gym.make(COUPLED, **acrobot).unwrapped.task, seconds=6, seed=0)
    assert evaluate(controller, COUPLED, max_episode_steps=1500, **acrobot).solved


def test_another_plant_gets_another_plan_and_callbacks_get_the_rewards():
    def note(locals_, _):
        rewards.append(locals_["rewards"])
        return True

    rewards, settings = [], {"plan_seconds": 2.0, "gradient_steps": 1}
    agent = PlanImitation("MlpPolicy", make_vec_env(CART_POLE, 2), seed=0, **settings).learn(20, note)
    assert np.shape(rewards) == (10, 2)
    agent.save("model")
    moved = PlanImitation.load("model", make_vec_env(CART_POLE, 2, pole_length=0.5)).learn(20)
    assert evaluate(moved.teacher, CART_POLE, pole_length=0.5).solved
    assert not evaluate(agent.teacher, CART_POLE, pole_length=0.5).solved
    assert len(moved._lessons) == 20
    with pytest.raises(ValueError, match="same constants"):
        PlanImitation("MlpPolicy", make_vec_env(CART_POLE, randomize={"pole_mass": (0.1, 0.2)}))
