import numpy as np
import pytest

from agents import PlanImitation, evaluate, make_agent, make_vec_env
from tests.helpers import CART_DOUBLE, CART_POLE, same_weights


def test_a_network_learns_the_double_pole_and_survives_saving():
    agent = make_agent("cart-double-imitation", 0).learn(1_000_000)
    assert evaluate(agent, CART_DOUBLE).solved
    agent.save("model")
    loaded = PlanImitation.load("model", make_vec_env(CART_DOUBLE, 4))
    assert same_weights(agent, loaded) and not same_weights(agent, loaded.learn(400))
    np.testing.assert_array_equal(loaded.teacher.gains, agent.teacher.gains)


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


def test_a_training_in_pieces_is_the_training_in_one():
    settings = {"env_id": CART_POLE, "n_envs": 2, "plan_seconds": 2.0, "n_steps": 25, "gradient_steps": 2}
    whole = make_agent("cart-double-imitation", 0, total_timesteps=400, **settings).learn(400)
    pieces = make_agent("cart-double-imitation", 0, total_timesteps=400, **settings)
    for _ in range(8):
        pieces.learn(50, reset_num_timesteps=False)
    assert same_weights(whole, pieces)
