"""A file says how often to call it, and in which units."""

import json

import gymnasium as gym
import onnx
import pytest
from gymnasium import wrappers
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import PlannedPPO, Recipe, export_policy, make_agent, make_vec_env
from agents.export.controller import Controller
from agents.export.interface import find_interface
from tests.agents.export.helpers import small, vectors
from tests.helpers import CART_POLE, COUPLED, PENDUBOT


def interface_of(agent, period=None):
    return find_interface(agent, Controller(agent), period)


def reloaded(agent):
    agent.save("model")
    return type(agent).load("model")


def with_attributes(**attributes):
    env = vectors()
    vars(env).update(attributes)
    return env


def moved_to(env):
    agent = make_agent("cart-pole", 0, n_envs=64)
    agent.set_env(env)
    return agent


PERIODS = {
    "a recipe that trains with longer holds": (lambda: make_agent("cart-pole", 0, n_envs=64), 0.01),
    "its model file": (lambda: reloaded(make_agent("cart-pole", 0, n_envs=64)), 0.01),
    "moved to another plant": (lambda: moved_to(make_vec_env(CART_POLE, 64, dt=0.02)), 0.02),
    "a recipe with a repeat": (lambda: make_agent("ae-pixels", 0), 0.08),
    "a plan": (lambda: PlannedPPO("MlpPolicy", make_vec_env(PENDUBOT), control_period=0.005), 0.005),
    "our batch": (lambda: small(A2C, make_vec_env(CART_POLE, dt=0.1, action_repeat=3)), 0.3),
    "our single env": (lambda: small(A2C, gym.make(CART_POLE, action_repeat=2)), 0.02),
    "Gymnasium's dt": (lambda: small(A2C, "Pendulum-v1"), 0.05),
    "Gymnasium's tau": (lambda: small(A2C, "CartPole-v1"), 0.02),
    "a tau that is a torque": (lambda: small(A2C, with_attributes(tau=2.0)), None),
    "a dt that is no time": (lambda: small(A2C, with_attributes(dt="fast")), None),
    "envs that differ": (
        lambda: small(A2C, DummyVecEnv([lambda: with_attributes(dt=0.1), lambda: with_attributes(dt=0.2)])),
        None,
    ),
    "a bare policy": (lambda: small(A2C, "Pendulum-v1").policy, None),
}


@pytest.mark.parametrize("case", PERIODS)
def test_the_period_is_that_of_scoring_unless_one_is_given(case):
    build, period = PERIODS[case]
    agent = build()
    assert interface_of(agent).period == period
    assert ("period: unknown" in interface_of(agent).description()[0]) == (period is None)
    assert interface_of(agent, 0.5).period == 0.5


@pytest.mark.skipif(not hasattr(wrappers, "RepeatAction"), reason="needs a newer Gymnasium")
def test_a_wrapper_that_repeats_actions_lengthens_the_period():
    assert interface_of(small(A2C, wrappers.RepeatAction(gym.make("Pendulum-v1"), 3))).period == 0.15


def test_no_foreign_env_is_made_for_its_period(monkeypatch):
    agent = Recipe("Pendulum-v1", A2C, {"policy": "MlpPolicy"}, 100).build(0)
    monkeypatch.setattr(gym.envs.classic_control.PendulumEnv, "__init__", pytest.fail)
    assert interface_of(agent).period == 0.05
    assert interface_of(reloaded(agent)).period is None


def test_every_output_has_the_period_and_the_units(convert_once):
    agent = make_agent("cart-pole", 0, n_envs=64, env_kwargs={"max_force": 7.5, "dt": 0.02})
    facts = {
        "observation_names": ["x", "x_dot", "theta", "theta_dot"],
        "observation_units": ["m", "m/s", "rad", "rad/s"],
        "action_limits": [7.5],
        "action_units": ["N"],
    }
    export = export_policy(agent, "p.onnx", name="swing")
    assert export._asdict().items() >= (facts | {"period": 0.02}).items()
    model = onnx.load("p.onnx")
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert metadata == facts | {"period_seconds": 0.02}
    assert model.graph.name == "swing"
    source = export_policy(agent, "p.c").path.read_text()
    assert "#define POLICY_PERIOD_SECONDS 0.02f" in source
    header = source.partition("*/")[0].replace("\n * ", " ")
    for text in (header, model.doc_string, str(export)):
        assert "every 0.02 s" in text
        assert "x [m], x_dot [m/s], theta [rad], theta_dot [rad/s]" in text
        assert "An action of 1 is 7.5 N" in text


def test_what_is_unknown_is_said_to_be_and_has_no_macro():
    source = export_policy(small(A2C, vectors()), "p.c").path.read_text()
    assert "period: unknown" in source
    assert "PERIOD" not in source and "LIMITS" not in source


def test_choices_and_pixels_are_explained():
    choices = interface_of(small(A2C, make_vec_env(COUPLED, discrete_actions=5))).description()[2]
    assert "125 choices. It stands for one of 5 evenly spaced levels" in choices
    assert "A level of 1 is 10 N m, 10 N m, 10 N m" in choices
    assert "Pixels, from 0 to 255" in interface_of(make_agent("ae-pixels", 0)).description()[1]
