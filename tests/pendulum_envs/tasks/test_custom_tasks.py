"""A user's task, compiled, against the same Python run on plain numbers."""

import copy
import math
import operator
import random
import warnings
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pendulum_envs import make_model, register_task
from pendulum_envs.physics import arithmetic
from pendulum_envs.physics.arithmetic import where
from pendulum_envs.tasks.base import Channel, Pose, Task
from pendulum_envs.tasks.cart_pole import CartPoleSwingUp
from tests.helpers import assert_same, play

ID = "Custom-v0"


def registered(task):
    with warnings.catch_warnings(action="ignore"):  # that the id is taken
        register_task(ID, task, 1000)
    return ID


@dataclass(frozen=True, kw_only=True)
class Still(Task):
    """Three numbers that stay as they are."""

    n_motors, state_size, n_start_noises = 1, 3, 3
    gain: float = 0.5

    def channels(self):
        return [Channel(name, 1.0) for name in "abc"]

    def start(self, noise):
        return noise

    def substep(self, state, action):
        return state

    def height(self, state):
        return 0.0

    def reward(self, state):
        return 0.0

    def pose(self, state, action):
        return Pose(None, [state[0]], [1.0], [0.0])


def scored_by(function):
    return registered(type("Scored", (Still,), {"reward": lambda self, state: function(*state)}))


def assert_compiles_to_its_python(function, states):
    envs = gym.make_vec(scored_by(function), len(states))
    envs.reset(options={"state": states})
    with np.errstate(all="ignore"):
        expected = [float(function(*state)) for state in np.array(states, float)]
    np.testing.assert_allclose(envs.step(np.zeros((len(states), 1)))[1], expected, rtol=1e-11, atol=1e-11)
    return expected


# Quarters, whose sums and products are exact, so that a comparison cannot turn on a rounding.
GRID = np.random.default_rng(0).integers(-8, 9, (64, 3)) / 4
EXACT = [operator.add, operator.sub, operator.mul, np.minimum, np.maximum]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
LOGIC = [operator.and_, operator.or_, operator.xor]
UNARY = [
    operator.neg,
    operator.pos,
    abs,
    np.floor,
    np.ceil,
    np.rint,
    np.trunc,
    np.sign,
    lambda x: x**2,
    lambda x: x % 0.75,
]


def applied(functions, *operands):
    return st.tuples(st.sampled_from(functions), *operands)


def conditions(numbers):
    simple = applied(COMPARISONS, numbers, numbers)
    return simple | applied(LOGIC, simple, simple) | applied([operator.invert], simple)


EXPRESSIONS = st.recursive(
    st.sampled_from("abc"),
    lambda numbers: (
        applied(EXACT, numbers, numbers | st.sampled_from([0, 1, -2, 0.5]))
        | applied(EXACT, st.sampled_from([0, 3, -0.25]), numbers)
        | applied(UNARY, numbers)
        | applied([where, np.where], conditions(numbers), numbers, numbers)
    ),
    max_leaves=10,
)


def value_of(expression, **names):
    if isinstance(expression, tuple):
        return expression[0](*(value_of(part, **names) for part in expression[1:]))
    return names.get(expression, expression)


@settings(max_examples=60)
@given(EXPRESSIONS)
def test_any_expression_compiles_to_what_python_gives(expression):
    assume(isinstance(expression, tuple))
    assert_compiles_to_its_python(lambda a, b, c: value_of(expression, a=a, b=b, c=c), GRID)


SMOOTH = {
    "powers": lambda a, b, c: abs(a) ** b + 2**c + a**3 + abs(b) ** 0.5 + c**-2,
    "exponentials": lambda a, b, c: (
        arithmetic.exp(a) * np.log(abs(b)) + np.log1p(c * c) - np.expm1(a) / np.cosh(b)
    ),
    "angles": lambda a, b, c: (
        np.arctan2(a, b) + np.tan(c / 3) * np.arcsin(np.tanh(a)) + np.arccos(np.sin(b) / 2)
    ),
    "more": lambda a, b, c: np.log2(a * a) + np.log10(b * b) + np.sinh(c) * np.arctan(a) + np.hypot(a, b) / c,
    "division": lambda a, b, c: (
        a // b + a % b + 3 / c + 5 % a + divmod(b, 0.3)[1] + round(c) + round(a, 1) + math.floor(b)
    ),
    "ours": lambda a, b, c: (
        arithmetic.clip(a, 1)
        + arithmetic.wrap(5 * b)
        + arithmetic.uniform(c)
        + np.clip(b, a_min=-1, a_max=0.5)
    ),
    "arrays": lambda *s: (
        np.array(s) @ np.diag([1, 2, 3]) @ s + np.linalg.norm(s) + np.mean(np.sin(np.array(s)))
    ),
    "broadcasts": lambda a, b, c: (
        (np.arange(3) * a + b).sum() + (c * np.ones(2))[1] + np.float32(2) * np.square(a)
    ),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_the_ordinary_functions_and_their_derivatives(name):
    function, rng = SMOOTH[name], np.random.default_rng(0)
    states = rng.uniform(0.2, 2, (40, 3)) * rng.choice([-1, 1], (40, 3))  # away from the poles at 0
    expected = assert_compiles_to_its_python(function, states)
    moving = type(
        "Moving", (Still,), {"substep": lambda self, state, action: [function(*state), 0.0, state[2]]}
    )
    model, actions = make_model(registered(moving)), np.zeros((40, 1))
    np.testing.assert_allclose(model.step(th.tensor(states), actions)[:, 0], expected, rtol=1e-11, atol=1e-11)
    slopes = [[(function(*s + e) - function(*s - e)) / 2e-7 for e in 1e-7 * np.eye(3)] for s in states]
    np.testing.assert_allclose(model.linearize(states, actions)[0][:, 0], slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a, b, c: 1 if a > 0 else -1, "branch.*where"),
        (lambda a, b, c: max(a, b), "maximum"),
        (lambda a, b, c: -1 < a < 1, "&"),
        (lambda a, b, c: math.sin(a), "math.sin"),
        (lambda a, b, c: [1, 2][a], "index"),
        (lambda a, b, c: {0: 1}[a], "dict"),
        (lambda a, b, c: np.cbrt(a), "np.cbrt"),
        (lambda a, b, c: None, "needs a number"),
        (lambda a, b, c: a + np.random.normal(), "random"),  # noqa: NPY002
        (lambda a, b, c: a + (random.random() < 1e-9), "random"),
        (lambda a, b, c: a + np.random.default_rng().normal(), "random"),
    ],
)
def test_what_cannot_be_compiled_is_refused_in_the_users_terms(function, words):
    with pytest.raises(TypeError, match=words) as caught:
        gym.make(scored_by(function))
    assert "Symbol" not in str(caught.value)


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
