"""The model against the env, and its derivatives against finite differences, torch's and JAX's."""

import pickle

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch as th

from pendulum_envs import make_model
from tests.helpers import ACROBOT, CART_DOUBLE, CART_POLE, FURUTA, IDS, TRANSITIONS, TRIPLE, assert_same

RUBBING = {"friction": [0.01, 0.002], "cart_friction": 0.3, "link_coms": [0.2, 0.6], "action_repeat": 2}
PLANTS = [(CART_POLE, {}), (CART_DOUBLE, RUBBING), (FURUTA, {}), (TRIPLE, {})]


@pytest.fixture(autouse=True)
def _jax_in_float64():
    with jax.enable_x64():
        yield


def points(model, *leading):
    rng = np.random.default_rng(0)
    return rng.uniform(-2, 2, (*leading, model.state_size)), rng.uniform(
        -0.9, 0.9, (*leading, model.action_size)
    )


@pytest.mark.parametrize(
    ("env_id", "options"),
    [(env_id, {"goal": [1, -1, 1]} if env_id == TRANSITIONS else {}) for env_id in IDS]
    + [(CART_DOUBLE, RUBBING), (CART_POLE, {"action_delay": 4, "action_repeat": 9, "discrete_actions": 5})],
)
def test_a_rollout_has_the_envs_bits(env_id, options):
    envs, model = gym.make_vec(env_id, 19, starts="anywhere", **options), make_model(env_id, **options)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions = np.stack([envs.action_space.sample() for _ in range(6)], axis=1)
    actions = actions if actions.ndim == 2 else 1.2 * actions  # some beyond the limit
    states, rewards = model.rollout(envs.state, actions)
    for t in range(6):
        if "action_delay" not in options:
            assert_same(model.step(envs.state, actions[:, t]), states[:, t])
        assert_same((envs.step(actions[:, t])[1], envs.state), (rewards[:, t], states[:, t]))


def test_leading_axes_broadcast_and_threads_and_pickling_change_nothing():
    model = make_model(CART_DOUBLE)
    starts, actions = points(model, 50, 1)[0], points(model, 41, 5)[1]
    states, rewards = model.rollout(starts, actions)
    assert (states.shape, rewards.shape) == ((50, 41, 5, 6), (50, 41, 5))
    assert_same(
        pickle.loads(pickle.dumps(model)).rollout(list(starts[49, 0]), actions[40])[0], states[49, 40]
    )
    by_state, by_action = model.linearize(starts, actions[:, 0])
    assert_same(model.linearize(starts[49, 0], actions[40, 0]), (by_state[49, 40], by_action[49, 40]))
    assert model.step(np.zeros((0, 6)), np.zeros((0, 1))).shape == (0, 6)


@pytest.mark.parametrize(("env_id", "options"), [*PLANTS, (ACROBOT, {})])
def test_linearize_finite_differences_torch_and_jax_agree(env_id, options):
    model = make_model(env_id, **options)
    (state,), (action,) = points(model, 1)
    exact, size = np.hstack(model.linearize(state, action)), len(state)
    nudged = np.append(state, action) + 1e-6 * np.multiply.outer([1, -1], np.eye(exact.shape[1]))
    ahead, behind = model.step(nudged[..., :size], nudged[..., size:])
    np.testing.assert_allclose(exact, (ahead - behind).T / 2e-6, atol=1e-7)
    tensors, arrays = (th.tensor(state), th.tensor(action)), (jnp.array(state), jnp.array(action))
    for slopes in (
        th.autograd.functional.jacobian(model.step, tensors),
        jax.jacfwd(model.step, (0, 1))(*arrays),
        model.linearize(*tensors),
        *([model.linearize(*arrays)] if env_id == CART_POLE else []),
    ):
        np.testing.assert_allclose(np.hstack(slopes), exact, atol=1e-11)


def test_at_the_motors_limit_the_slope_is_the_one_from_inside():
    model, state = make_model(CART_POLE), np.array([0.0, 0.0, 1.0, 0.0])
    inside = model.linearize(state, [1 - 1e-9])[1]
    np.testing.assert_allclose(model.linearize(state, [1.0])[1], inside, atol=1e-9)
    by_torch = th.autograd.functional.jacobian(lambda a: model.step(state, a), th.ones(1, dtype=th.float64))
    np.testing.assert_allclose(by_torch, inside, atol=1e-9)
    assert inside.any() and not model.linearize(state, [1.001])[1].any()


@pytest.mark.parametrize(("env_id", "options"), [*PLANTS[1:], (CART_POLE, {"action_delay": 2})])
def test_torch_and_jax_roll_out_alike_in_their_own_type(env_id, options):
    model = make_model(env_id, **options)
    starts, actions = points(model, 3)[0], points(model, 3, 5)[1]
    expected = model.rollout(starts, actions)
    for given, tolerance in (
        (th.tensor(starts), 1e-11),
        (th.tensor(starts).float(), 1e-3),
        (jnp.array(starts), 1e-11),
    ):
        for result, wanted in zip(model.rollout(given, actions), expected, strict=True):
            assert (type(result), result.dtype) == (type(given), given.dtype)
            np.testing.assert_allclose(result, wanted, atol=tolerance)


def test_torch_stays_on_the_tensors_device():
    model, states = make_model(CART_DOUBLE, action_delay=1), th.zeros(2, 6, device="meta")
    results = (
        *model.rollout(states, np.zeros((2, 3, 1))),
        *make_model(CART_DOUBLE).linearize(states, np.zeros(1)),
    )
    assert {result.device.type for result in results} == {"meta"}


def test_gradients_by_constants_agree_with_finite_differences():
    starts, actions = points(make_model(CART_POLE), 2)[0], points(make_model(CART_POLE), 2, 3)[1]
    # Two are where a shortcut could hide their slope: a uniform rod's centre, and no friction.
    constants = {"pole_mass": 0.2, "pole_length": 0.6, "pole_com": 0.3, "cart_friction": 0.0, "dt": 0.019}

    def total(values):
        model = make_model(CART_POLE, substeps=2, **dict(zip(constants, values, strict=True)))
        return sum(result.sum() for result in model.rollout(starts, actions))

    values = np.array(list(constants.values()))
    expected = [(total(values + nudge) - total(values)) / 1e-7 for nudge in 1e-7 * np.eye(len(values))]
    total(tensor := th.tensor(values, requires_grad=True)).backward()
    np.testing.assert_allclose(tensor.grad, expected, rtol=1e-4)
    np.testing.assert_allclose(jax.jit(jax.grad(total))(jnp.array(values)), tensor.grad, rtol=1e-9)


@pytest.mark.parametrize("masses", [0.2, [0.1, 0.3]])
def test_a_tensor_can_be_one_value_for_all_links_or_one_each(masses):
    def spin(value):
        return make_model(CART_DOUBLE, link_masses=value).step(np.ones(6), [0.5])[3]

    spin(tensor := th.tensor(masses, dtype=th.float64, requires_grad=True)).backward()
    assert tensor.grad.sum() == pytest.approx((spin(np.add(masses, 1e-7)) - spin(masses)) / 1e-7, rel=1e-4)


def test_a_tensor_that_an_optimiser_changes_is_read_anew_with_its_substeps():
    length = th.tensor(1.0, dtype=th.float64)
    model, state = make_model(CART_POLE, pole_length=length), [0.0, 0.0, 1.0, 5.0]
    for value in (1.0, 0.01):
        length.fill_(value)
        expected = make_model(CART_POLE, pole_length=value).step(state, [0.3])
        np.testing.assert_allclose(model.step(state, [0.3]), expected, atol=1e-12)
    length.fill_(-0.5)
    with pytest.raises(ValueError, match="pole_length"):
        model.step(state, [0.3])


def test_vmap_parameters_and_lists_of_tensors():
    model, states = make_model(CART_POLE, pole_length=th.nn.Parameter(th.ones(1))), th.rand(3, 4)
    mapped = th.func.vmap(lambda state: model.step(state, [state[0]]))(states)
    np.testing.assert_allclose(mapped.detach(), make_model(CART_POLE).step(states, states[:, :1]), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: make_model("Pendulum-v1"), "Pendulum-v1"),
        (lambda: make_model(CART_POLE, pushes=1.0), "pushes"),
        (lambda: make_model(CART_POLE, randomize={}), "randomize"),
        (lambda: make_model(CART_POLE, pole_mas=1), "pole_mas"),
        (lambda: make_model(CART_POLE, pole_mass=th.tensor(-1.0)), "pole_mass"),
        (lambda: make_model(CART_POLE, substeps=th.tensor(2)), "substeps"),
        (lambda: make_model(CART_POLE, action_delay=1).step(np.zeros(4), [0]), "action_delay"),
        (lambda: make_model(CART_POLE).step(np.zeros(3), [0]), r"\(\.\.\., 4\)"),
        (lambda: make_model(CART_POLE).rollout(np.zeros(4), [0]), "steps"),
        (lambda: make_model(CART_POLE).step(np.zeros((2, 4)), np.zeros((3, 1))), "leading axes"),
        (lambda: make_model(CART_POLE).rollout(np.zeros(4), [[0], [np.nan]]), "actions must be finite"),
        (lambda: make_model(CART_POLE).linearize([0, 0, np.inf, 0], [0]), "states must be finite"),
        (lambda: make_model(CART_POLE).step(th.zeros(4), jnp.zeros(1)), "not both"),
        (lambda: make_model(TRIPLE).step(np.zeros(15), 2), r"Discrete\(2\)"),
        (lambda: make_model(TRIPLE).step(np.zeros(15), th.tensor(2)), r"Discrete\(2\)"),
        (lambda: setattr(make_model(CART_POLE), "dt", 0.1), "make_model again with dt"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((ValueError, TypeError, AttributeError), match=words):
        call()
