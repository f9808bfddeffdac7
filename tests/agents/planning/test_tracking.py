import gymnasium as gym
import numpy as np
import pytest

from agents import TrajectoryController, evaluate
from tests.helpers import CART_DOUBLE, CHAINS, COUPLED, FURUTA, PENDUBOT, TRIPLE


@pytest.mark.parametrize("env_id", [*CHAINS, PENDUBOT, FURUTA])
def test_the_planned_controller_solves_each_chain(env_id):
    assert evaluate(TrajectoryController.plan(gym.make(env_id).unwrapped.task, 4.0, seed=0), env_id).solved


def test_what_cannot_be_planned_is_refused():
    with pytest.raises(ValueError, match="rigid chain"):
        TrajectoryController.plan(gym.make(TRIPLE).unwrapped.task)
    with pytest.raises(ValueError, match="more time"):
        TrajectoryController.plan(gym.make(CART_DOUBLE, max_force=0.1).unwrapped.task, 0.2, seed=0)


def test_a_plan_that_is_returned_holds_to_the_end():
    acrobot = {"n_links": 2, "link_masses": [1.0, 0.5], "motors": [1]}
    controller = TrajectoryController.plan(gym.make(COUPLED, **acrobot).unwrapped.task, seconds=6, seed=0)
    assert evaluate(controller, COUPLED, max_episode_steps=1500, **acrobot).solved


def test_the_state_counts_the_steps_until_an_episode_starts():
    controller = TrajectoryController(
        np.zeros((3, 2)), np.array([[0.1], [0.2], [0.3]]), np.zeros((3, 1, 2)), np.ones(2, bool)
    )
    observations = np.zeros((2, 2))
    _, state = controller.predict(observations)
    _, state = controller.predict(observations, state)
    actions, state = controller.predict(observations, state, np.array([True, False]))
    assert actions[:, 0] == pytest.approx([0.1, 0.3]) and state.tolist() == [1, 3]
