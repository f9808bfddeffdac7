import gymnasium as gym
import mujoco
import mujoco_model
import numpy as np
import pytest
from helpers import CART_DOUBLE, CART_POLE, CHAINS, TRIPLE, same_weights

from agents import PlanImitation, TrajectoryController, evaluate, make_agent, make_vec_env
from pendulum_envs import make_model


def test_the_derivatives_equal_mujocos():
    state, action = np.array([0.1, 0.5, 2.0, -1.0]), np.array([0.3])
    model = mujoco_model.build([0.1], [1], 1, 10, 0, [], 0, 9.8, 0.01)
    data = mujoco.MjData(model)

    def step(point):
        mujoco_model.set_state(data, point[:4], 1)
        data.ctrl[:] = point[4]
        mujoco.mj_step(model, data)
        return mujoco_model.get_state(data, 1)

    point = np.append(state, action)
    expected = np.transpose(
        [(step(point + nudge) - step(point - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(5)]
    )
    np.testing.assert_allclose(np.hstack(make_model(CART_POLE).linearize(state, action)), expected, atol=1e-6)


@pytest.mark.parametrize("env_id", CHAINS)
def test_the_planned_controller_solves_each_chain(env_id):
    assert evaluate(TrajectoryController.plan(gym.make(env_id).unwrapped.task, 4.0, seed=0), env_id).solved


def test_a_network_learns_the_double_pole_and_survives_saving():
    agent = make_agent("cart-double", 0).learn(1_000_000)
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
