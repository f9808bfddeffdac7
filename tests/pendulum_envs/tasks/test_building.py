"""From keyword arguments to a task."""

from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pytest

from pendulum_envs import make_model
from pendulum_envs.tasks.cart_pole import CartPoleSwingUp
from tests.helpers import CART_DOUBLE, CART_POLE, COUPLED, TRIPLE
from tests.pendulum_envs.helpers import ID, Still, registered


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [
        (CART_POLE, "pole_mass", 0),
        (CART_POLE, "cart_mass", -1.0),
        (CART_POLE, "pole_length", "long"),
        (CART_POLE, "gravity", np.nan),
        (CART_POLE, "polemass", 1),
        (CART_POLE, "observation", "sonar"),
        (CART_POLE, "action_repeat", 0),
        (CART_POLE, "discrete_actions", 1),
        (CART_POLE, "sensors", 10**6),
        (TRIPLE, "power", 0),
        (COUPLED, "n_links", 10**9),
        (COUPLED, "link_masses", [1, 1]),
        (COUPLED, "link_lengths", [1, 0, 1]),
        (COUPLED, "motors", [3]),
        (COUPLED, "motors", []),
        (COUPLED, "motors", 1),
        (COUPLED, "discrete_actions", 10**6),
        (COUPLED, "link_coms", [0.5, 0.5]),
        (COUPLED, "link_inertias", -1),
        (COUPLED, "damping", [0, 0, "a"]),
        (CART_POLE, "dt", 0),
        (CART_POLE, "action_delay", 1.5),
        (CART_POLE, "observation_noise", [0.1] * 3),
        (CART_POLE, "starts", "everywhere"),
        (CART_POLE, "render_size", 100),
        (CART_POLE, "randomize", {"pole_mass": (0.3, 0.1)}),
        # These are good values that could have no effect.
        (CART_POLE, "sensor_noise", 0.3),
        (CART_POLE, "upright_noise", 0.3),
        (CART_POLE, "push_interval", 0.3),
        (CART_POLE, "frame_stack", 3),
        (COUPLED, "max_force", 3),
        (COUPLED, "cart_friction", 3),
        (CART_DOUBLE, "max_torque", 3),
        (TRIPLE, "dt", 0.1),
    ],
)
def test_a_bad_option_is_named(env_id, name, value):
    with pytest.raises((ValueError, TypeError)) as caught:
        gym.make(env_id, **{name: value})
    assert name in str(caught.value).partition("was raised from")[0]


def test_a_reward_sees_the_action_that_reached_the_motor():
    class Thrifty(CartPoleSwingUp):
        max_force = 5  # with no annotation, and no dataclass

        def reward(self, state, action):
            return 100 * action[0]

    env = gym.make(registered(Thrifty), action_delay=1)
    env.reset()
    assert [env.step([action])[1] for action in (0.25, 7, 0)] == [0, 25, 100]
    assert env.unwrapped.max_force == 5
    assert list(make_model(ID).rollout(np.zeros(4), [[0.25], [7]])[1]) == [25, 100]


def test_a_task_that_is_put_together_wrongly_is_told_how():
    @dataclass(frozen=True, kw_only=True)
    class Clashing(Still):
        state: float = 0.0

    for task, options, words in (
        (type("Short", (Still,), {"start": lambda self, noise: noise[:2]}), {}, "start must return 3"),
        (Clashing, {}, "field state"),
        (Still, {"pushes": 1.0}, "pushed"),
        (Still, {"starts": "anywhere"}, "starts would have no effect"),
        (Still, {"start_noise": 0.3}, "start_noise would have no effect"),
        (int, {}, "subclass of Task"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            gym.make(registered(task), **options)


def test_fields_of_other_kinds_do_what_their_python_says():
    class Fields(CartPoleSwingUp):  # and no decorator
        cap: float | None = None
        weights: np.ndarray = field(default_factory=lambda: np.ones(2))
        extras: tuple[float, ...] = (0.0, 0.0)

        def __post_init__(self):
            super().__post_init__()
            object.__setattr__(self, "total", sum(self.extras))

        def reward(self, state):
            return (1 if self.cap is None else self.cap) * (2 * self.weights)[1] + self.total

    env = gym.make(registered(Fields), weights=[1, 5]).unwrapped
    env.reset()
    for name, value, reward in (("cap", 3.0, 30), ("cap", None, 10), ("extras", [1.0, 2.0, 4.0], 17)):
        setattr(env, name, value)
        assert env.step([0.0])[1] == reward
