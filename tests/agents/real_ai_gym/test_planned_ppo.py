import numpy as np
import pytest
import torch as th

from agents import PlannedPPO, evaluate, export_policy, make_agent, make_vec_env
from agents.export.runtimes import run_onnx
from agents.real_ai_gym.shooting import Scales, thrift
from pendulum_envs import make_model
from tests.agents.real_ai_gym.helpers import leaderboard_run, performance
from tests.helpers import ACROBOT, CART_DOUBLE, PENDUBOT, same_weights


def test_the_policy_beats_the_best_published_performance_and_the_planner_knows_its_score(agent):
    states, actions = leaderboard_run(lambda seen: agent.predict(seen, deterministic=True)[0], PENDUBOT)
    score = performance(states, actions, joint=0)
    assert score > 0.69
    task = make_model(PENDUBOT, dt=0.002).task
    assert thrift(task, Scales(), states[1:], actions) == pytest.approx(score, abs=0.003)


def test_the_network_takes_over_away_from_the_plan(agent):
    assert evaluate(agent, PENDUBOT).solved
    assert evaluate(agent, PENDUBOT, starts="anywhere").solved_share >= 0.9


def test_the_plan_survives_saving_and_export_and_is_made_again_only_for_another_plant(agent, monkeypatch):
    agent.save("model")
    loaded = PlannedPPO.load("model", make_vec_env(PENDUBOT, 4))
    on_plan = np.array([[np.pi, 0, np.pi, 0], [0.002, 0, -0.001, 0]], np.float32)
    wanted = agent.predict(on_plan, deterministic=True)[0]
    exported = run_onnx(export_policy(loaded, "policy.onnx").path.read_bytes())
    np.testing.assert_allclose(exported(on_plan), wanted, atol=1e-4)
    export_policy(loaded, "policy.c")

    def refuse(task, *_):
        raise RuntimeError(f"planning for {task.max_torque}")

    monkeypatch.setattr("agents.real_ai_gym.planned_ppo.plan_thriftily", refuse)
    loaded.set_env(make_agent("pendubot", 0, n_envs=4).get_env())
    loaded.learn(128)
    loaded.set_env(make_vec_env(PENDUBOT, 4, max_torque=5.0, randomize={"damping": (0.0, 0.1)}))
    with pytest.raises(RuntimeError, match=r"planning for 5\.0"):
        loaded.learn(128)


@pytest.fixture(scope="module")
def acrobot():
    return make_agent("acrobot", 0, n_envs=4, plan_guesses=25).learn(1)


def test_an_acrobot_that_has_learned_nothing_is_swung_up_by_the_plan_and_held_by_the_balancer(acrobot):
    assert not acrobot.policy.funnel(th.full((1, 4), 0.001), th.zeros(1, 1)).round(decimals=6).any()
    run = leaderboard_run(lambda seen: acrobot.predict(seen, deterministic=True)[0], ACROBOT)
    assert performance(*run, joint=1) > 0.655  # the best published


def test_what_cannot_be_planned_is_refused():
    with pytest.raises(ValueError, match="fixed pivot"):
        PlannedPPO("MlpPolicy", make_vec_env(CART_DOUBLE, 2))
    with pytest.raises(ValueError, match="discrete_actions"):
        PlannedPPO("MlpPolicy", make_vec_env(ACROBOT, 2, discrete_actions=3))
    with pytest.raises(ValueError, match="plan_scales"):
        PlannedPPO("MlpPolicy", make_vec_env(ACROBOT, 2), plan_scales=(1, 2))


def test_only_an_acrobot_has_a_balancer_and_it_is_saved_and_exported(acrobot, agent):
    assert agent.policy.balancer is None
    acrobot.save("model")
    loaded = PlannedPPO.load("model")
    assert same_weights(loaded, acrobot) and loaded.policy.balancer is not None
    near_upright = np.array([[0.02, 0.1, -0.03, 0.0]], np.float32)
    wanted = acrobot.predict(near_upright, deterministic=True)[0]
    exported = run_onnx(export_policy(acrobot, "policy.onnx").path.read_bytes())
    np.testing.assert_allclose(exported(near_upright), wanted, atol=1e-4)
    export_policy(acrobot, "policy.c")
    loaded.policy.load_state_dict(agent.policy.state_dict())
    assert loaded.policy.balancer is None


@pytest.mark.parametrize("in_use", [0.0, 1.0])
def test_a_balancer_that_was_stored_with_a_flag_acts_only_if_that_is_set(acrobot, in_use):
    policy = PlannedPPO("MlpPolicy", make_vec_env(ACROBOT), policy_kwargs=acrobot.policy_kwargs).policy
    stored = acrobot.policy.state_dict() | {"balancer.in_use": th.tensor(in_use)}
    policy.load_state_dict(stored)
    assert (policy.balancer is not None) == bool(in_use) and "balancer.in_use" in stored


def test_the_settings_are_checked_before_the_plant_is_read():
    with pytest.raises(ValueError, match="control_period"):
        PlannedPPO("MlpPolicy", make_vec_env(ACROBOT, 2), control_period=-1)
    with pytest.raises(ValueError, match="fixed pivot"):
        PlannedPPO("MlpPolicy", "Pendulum-v1")
