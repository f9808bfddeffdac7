"""PlannedPPO's parts, each against a measure of its own. The leaderboard's code is in benchmarks/."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th

from agents import PlannedPPO, evaluate, export_policy, make_agent, make_vec_env
from agents.export.runtimes import run_onnx
from agents.real_ai_gym.balancer import Balancer
from agents.real_ai_gym.flaws import FlawedTraining
from agents.real_ai_gym.shooting import Scales, plan_thriftily, thrift
from pendulum_envs import make_model
from tests.helpers import ACROBOT, CART_DOUBLE, PENDUBOT


def leaderboard_run(act, env_id, **constants):
    env = gym.make(env_id, dt=0.002, max_episode_steps=5000, start_noise=0.0, **constants)
    observation, _ = env.reset(seed=0)
    states, actions = [env.unwrapped.state.copy()], []
    for _ in range(5000):
        actions.append(act(observation))
        observation, *_ = env.step(actions[-1])
        states.append(env.unwrapped.state.copy())
    return np.array(states), np.array(actions)[:, 0]


def performance(states, actions, joint):
    """The board's formula, term by term, in its own coordinates."""
    theta1, spin1, theta2, spin2 = states.T
    torques, joints = 6 * actions, np.unwrap([theta1, theta2 - theta1])
    up = 0.2 * np.cos(theta1) + 0.3 * np.cos(theta2) > 0.45
    terms = [
        0.002 * (np.flatnonzero(~up)[-1] + 1) / 20,
        np.abs(torques * np.diff(joints[joint])).sum() / 60,
        0.002 * np.sum(torques**2) / 20,
        np.diff(torques).std() / 0.1,
        0.002 * np.sum(spin1**2 + (spin2 - spin1) ** 2) / 400,
    ]
    return up[-1] * (1 - np.mean(np.tanh(np.pi * np.array(terms))))


@pytest.fixture(scope="module")
def agent():
    return make_agent("pendubot", 0, n_envs=1024, plan_guesses=25, plan_seconds=1.5).learn(3_000_000)


def test_the_policy_beats_the_best_published_performance_and_the_planner_knows_its_score(agent):
    states, actions = leaderboard_run(lambda seen: agent.predict(seen, deterministic=True)[0], PENDUBOT)
    score = performance(states, actions, joint=0)
    assert score > 0.69
    task = make_model(PENDUBOT, dt=0.002).task
    assert thrift(task, Scales(), states[1:], actions) == pytest.approx(score, abs=0.003)


def test_the_network_takes_over_away_from_the_plan(agent):
    assert evaluate(agent, PENDUBOT).solved
    assert evaluate(agent, PENDUBOT, starts="anywhere").solved_share >= 0.9


def test_the_funnel_holds_the_plan_on_a_plant_that_is_a_little_off(agent):
    """With no other law to fall back on."""

    def act(seen):
        return agent.policy.funnel(th.as_tensor(seen[None]), th.zeros(1, 1))[0].numpy()

    assert performance(*leaderboard_run(act, PENDUBOT, max_torque=5.99), joint=0) > 0.68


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


def elbow_speeds(act, **options):
    """Of 64 acrobots, over the last half of 4 s from near upright. NaN if any falls."""
    envs = gym.make_vec(ACROBOT, 64, dt=0.002, max_episode_steps=-1, **options)
    seen, states = envs.reset(seed=0, options={"state": [0.01, 0, 0, 0]})[0], []
    for _ in range(2000):
        seen = envs.step(act(th.as_tensor(seen)).numpy())[0]
        states.append(envs.state)
    late = np.array(states[1000:])
    return np.where(np.abs(late[..., 0]) < 1, late[..., 3] - late[..., 1], np.nan)


def balancer_for(env_id, **constants):
    balancer = Balancer()
    balancer.fit(make_model(env_id, dt=0.002, **constants).task)
    return balancer


def test_the_balancer_shakes_less_than_its_own_linear_law_under_noise_on_the_speeds():
    balancer, noise = balancer_for(ACROBOT), {"observation_noise": (0, 0.1, 0, 0.1)}
    gains = th.autograd.functional.jacobian(lambda seen: balancer(seen, th.zeros(1, 1)), th.zeros(1, 4))
    linear = elbow_speeds(lambda seen: seen @ gains.reshape(4, 1), **noise)
    assert elbow_speeds(lambda seen: balancer(seen, th.zeros(64, 1)), **noise).std() < 0.75 * linear.std()


@pytest.mark.parametrize("length", [0.15, 1.0])
def test_the_balancer_holds_other_acrobots_and_leaves_the_rest_to_the_other_law(length):
    plant = {"link_lengths": length, "link_masses": 0.5, "link_coms": None, "link_inertias": None}
    balancer, other = balancer_for(ACROBOT, **plant), th.full((1, 1), 0.3)
    assert np.abs(elbow_speeds(lambda seen: balancer(seen, th.zeros(64, 1)), **plant)).max() < 0.1
    assert balancer(th.tensor([[3.0, 0, 3.0, 0]]), other).item() == pytest.approx(0.3, abs=0.01)
    assert balancer_for(PENDUBOT)(th.full((1, 4), 0.01), other) == other


def test_an_acrobot_that_has_learned_nothing_is_swung_up_by_the_plan_and_held_by_the_balancer():
    agent = make_agent("acrobot", 0, n_envs=4, plan_guesses=25).learn(1)
    assert not agent.policy.funnel(th.full((1, 4), 0.001), th.zeros(1, 1)).round(decimals=6).any()
    run = leaderboard_run(lambda seen: agent.predict(seen, deterministic=True)[0], ACROBOT)
    assert performance(*run, joint=1) > 0.655  # the best published


def test_what_cannot_be_planned_is_refused():
    with pytest.raises(ValueError, match="fixed pivot"):
        PlannedPPO("MlpPolicy", make_vec_env(CART_DOUBLE, 2))
    with pytest.raises(ValueError, match="discrete_actions"):
        PlannedPPO("MlpPolicy", make_vec_env(ACROBOT, 2, discrete_actions=3))
    with pytest.raises(ValueError, match="plan_scales"):
        PlannedPPO("MlpPolicy", make_vec_env(ACROBOT, 2), plan_scales=(1, 2))
    weak = make_model(ACROBOT, max_torque=0.01).task
    with pytest.raises(ValueError, match="stronger motor"):
        plan_thriftily(weak, Scales(), 0.6, 2, np.random.default_rng(0))


def test_flaws_leave_the_first_env_moving_as_the_real_plant_and_change_others():
    flawed, real = FlawedTraining(make_vec_env(ACROBOT, 256), pushes=0.0).venv, make_vec_env(ACROBOT, 256)
    for env in (flawed, real):
        env.reset()
        env.set_attr("state", [1.0, 2.0, 3.0, -4.0])
    after = [env.step(np.full((256, 1), 0.5))[0] for env in (flawed, real)]
    same = np.isclose(*after, atol=1e-5).all(axis=1)
    assert same[0] and 0.05 < same.mean() < 0.4  # 0.9 ** 10 * 0.5 have no flaw
    assert flawed.batch.damping.min() < 0 < flawed.batch.damping.max()


def test_negative_damping_feeds_energy_in_as_positive_damping_takes_it_out():
    start, gains = np.array([2.0, 1.0, 3.0, -2.0]), []
    for damping in (-1e-4, 1e-4):
        model = make_model(ACROBOT, damping=damping)
        end = model.rollout(start, np.zeros((20, 1)))[0][-1]
        gains.append(model.task.plant.energy(end) - model.task.plant.energy(start))
    assert gains[0] > 0 and gains[0] == pytest.approx(-gains[1], rel=0.01)


def test_flaws_stay_within_what_another_plant_allows():
    env = FlawedTraining(make_vec_env("CoupledTriplePendulum-v0", 256, n_links=2, motors=[1]))
    assert env.venv.batch.friction.min() == 0 < env.venv.batch.friction.max()
