"""A user's task, with its constants as symbols."""

import copy
import math

import gymnasium as gym
import numpy as np
import pytest

from pendulum_envs import make_model
from tests.helpers import assert_same, play
from tests.pendulum_envs.helpers import ID, Still, registered, scored_by


def test_a_tasks_own_numbers_are_constants_like_ours():
    envs = gym.make_vec(registered(type("Gained", (Still,), {"reward": lambda self, _: self.gain**2})), 3)
    envs.reset()
    envs.gain = [1, 2, 3]
    assert list(play(envs, 1)[0][1]) == [1, 4, 9]
    envs.randomize = {"gain": (4, 5)}
    envs.reset()
    assert_same(play(envs, 1)[0][1], envs.gain**2)


class Derived(Still):
    def __post_init__(self):
        super().__post_init__()
        object.__setattr__(self, "double", 2 * self.gain)

    def reward(self, state):
        return self.double


@pytest.mark.parametrize(
    ("task", "can_vary"),
    [
        (type("Branching", (Still,), {"reward": lambda self, _: 4.0 if self.gain > 1 else 0.0}), False),
        (type("Maths", (Still,), {"reward": lambda self, _: math.pow(self.gain, 2)}), False),
        (
            type(
                "Asking", (Still,), {"reward": lambda self, _: 2 * self.gain * isinstance(self.gain, float)}
            ),
            False,
        ),
        (Derived, True),
    ],
)
def test_a_constant_that_plain_python_works_on_still_takes_effect(task, can_vary):
    envs = gym.make_vec(registered(task), 2)
    envs.reset()
    envs.gain = 2.0
    assert list(play(envs, 1)[0][1]) == [4, 4]
    if can_vary:
        envs.gain = [1.0, 3.0]
        assert list(play(envs, 1)[0][1]) == [2, 6]
    else:
        with pytest.raises(ValueError, match="gain cannot"):
            envs.gain = [1.0, 3.0]


def test_a_changed_global_is_not_served_stale():
    bonus = [1.0]
    scored_by(lambda a, b, c: bonus[0])
    for bonus[0] in (1.0, 2.0):
        env = gym.make(ID)
        env.reset()
        assert env.step([0.0])[1] == bonus[0]


def test_a_copy_made_after_the_code_has_changed_is_whole():
    terms = [1]
    task = type(
        "Growing",
        (Still,),
        {"reward": lambda own, s: sum(np.exp(own.gain * k) * s[0] for k in range(terms[0]))},
    )
    env = gym.make(registered(task))
    env.reset(seed=0)
    terms[0] = 40
    (fresh := gym.make(ID)).reset(seed=0)
    assert_same(play(copy.deepcopy(env), 2), play(fresh, 2))


@pytest.mark.parametrize("make", [gym.make, lambda env_id: make_model(env_id).step(np.zeros(3), [0.0])])
@pytest.mark.parametrize(
    ("name", "value"), [("n_start_noises", -9), ("n_start_noises", 2.0), ("often_zero", (("gain",),) * 3)]
)
def test_a_size_that_would_not_fit_the_tables_is_refused(make, name, value):
    task = type("Misfit", (Still,), {name: value, "start": lambda self, noise: [0.0] * 3})
    with pytest.raises((TypeError, ValueError), match=name):
        make(registered(task))


@pytest.mark.parametrize("method", ["step", "linearize"])
def test_a_model_whose_task_has_changed_its_sizes_is_refused(method):
    task = type("Growing", (Still,), {})
    model = make_model(registered(task))
    task.n_motors = 40
    with pytest.raises(ValueError, match="sizes"):
        getattr(model, method)(np.zeros(3), [0.0])
