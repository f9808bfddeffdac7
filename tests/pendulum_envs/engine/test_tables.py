"""The plan follows the tables as constants change."""

import gymnasium as gym
import numpy as np

from pendulum_envs.engine.tables import Tables
from tests.helpers import CART_POLE
from tests.pendulum_envs.helpers import Still, registered


def test_a_constant_that_becomes_random_by_a_setting_can_be_given_at_a_reset():
    class Switched(Still):
        wandering: bool = False

        def random_constants(self):
            return {"gain": (0.0, 1.0)} if self.wandering else {}

        def reward(self, state):
            return self.gain

    envs = gym.make_vec(registered(Switched), 100)
    envs.wandering = True
    gains = np.linspace(0, 1, 100)
    envs.reset(options={"gain": gains[:, None]})
    assert envs.step(np.zeros((100, 1)))[1].tolist() == gains.tolist()


def test_a_delay_that_the_task_draws_gets_its_queue():
    class Late(Still):
        def random_constants(self):
            return {"action_delay": (2, 2)}

        def reward(self, state, action):
            return action[0]

    env = gym.make(registered(Late))
    for options, delay in ((None, 2), ({"action_delay": 4}, 4)):
        env.reset(options=options)
        assert [env.step([1.0])[1] for _ in range(6)] == [0] * delay + [1] * (6 - delay)


def test_an_assignment_looks_only_at_the_rig_option_that_it_changes(monkeypatch):
    envs = gym.make_vec(CART_POLE, 3, randomize={"action_delay": (0, 3)})
    largest = Tables._largest
    looked_at = []
    monkeypatch.setattr(Tables, "_largest", lambda self, name: looked_at.append(name) or largest(self, name))
    envs.gravity = 3.0
    envs.pushes = 1.0
    assert looked_at == ["pushes"]
