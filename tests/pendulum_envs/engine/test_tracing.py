"""A user's arithmetic, compiled, against the same Python run on plain numbers."""

import math
import operator
import random

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pendulum_envs import make_model
from pendulum_envs.physics import arithmetic
from pendulum_envs.physics.arithmetic import where
from tests.pendulum_envs.helpers import Still, registered, scored_by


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
