"""What the swing-up recipes add to FastPPO: features, starts and reward."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from agents import RECIPES, FastPPO, SwingUpFeatures, SwingUpTraining, evaluate, make_agent, make_vec_env
from agents.runs.history import History
from agents.studies import STUDIES
from agents.studies.jobs import Job
from agents.studies.published import swing_ups
from agents.swing_up.curriculum import DRILL, REWOUND
from tests.helpers import CART_DOUBLE, CART_POLE, COUPLED, TRIPLE

TRANSITIONS, FURUTA = "CartTriplePoleTransitions-v0", "FurutaSwingUp-v0"


def idle(env, steps):
    return [env.step_arrays(np.zeros((env.num_envs, *env.action_space.shape))) for _ in range(steps)]


def started(env_id, n_envs=64, **settings):
    env = SwingUpTraining(make_vec_env(env_id, n_envs), **settings)
    env.seed(0), env.reset()
    return env


@pytest.mark.parametrize("env_id", [CART_POLE, FURUTA, COUPLED, TRANSITIONS])
def test_a_mirrored_policy_moves_a_mirrored_plant_the_mirrored_way(env_id):
    env, options = (
        make_vec_env(env_id, 2, starts="anywhere"),
        {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}},
    )
    agent = FastPPO("MlpPolicy", env, policy_kwargs=options, n_steps=64, seed=0).learn(500)
    first, size = env.reset()[0], env.batch.state.shape[1]
    goals = np.array([first[size:]] * 2) if env_id == TRANSITIONS else None
    observations = env.restart(np.arange(2), np.array([first[:size], -first[:size]]), goals)
    for _ in range(10):
        actions = agent.predict(observations, deterministic=True)[0]
        observations = env.step(actions)[0]
    assert np.abs(actions).min() > 1e-4
    np.testing.assert_allclose(observations[0, :size], -observations[1, :size], atol=1e-4)
    extractor = agent.policy.features_extractor
    np.testing.assert_allclose(
        extractor.compute(np, observations), extractor(th.tensor(observations)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("env_id", "options"), [(CART_POLE, {"observation": "trig"}), (CART_POLE, {"sensors": 4}), (TRIPLE, {})]
)
def test_other_observations_are_refused(env_id, options):
    with pytest.raises(ValueError, match="angle and spin"):
        SwingUpTraining(make_vec_env(env_id, **options))


@pytest.mark.parametrize(
    "setting", [{"shares": {"near": 1}}, {"shares": {}}, {"episode_steps": 9}, {"bonus": -1}]
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SwingUpTraining(make_vec_env(CART_POLE), **setting)


def test_it_will_not_go_around_a_wrapper_that_it_would_bypass():
    with pytest.raises(TypeError, match="VecNormalize"):
        SwingUpTraining(VecNormalize(make_vec_env(CART_POLE)))


def test_the_returns_in_the_infos_are_the_envs_own():
    env, plain, compared = started(CART_DOUBLE, 1, shares={"anywhere": 1}), gym.make(CART_DOUBLE), set()
    for force in [0.0, 1.0] * 3:  # the push ends an episode off the track
        plain.reset(options={"state": env.batch.state[0]})
        total, shaped, steps, done = 0.0, 0.0, 0, False
        while not done:
            _, (reward,), (done,), (info,) = env.step(np.array([[force]]))
            _, own, terminated, _, _ = plain.step([force])
            total, shaped, steps = total + own, shaped + reward, steps + 1
        assert info["episode"]["r"] == pytest.approx(total, abs=1e-5) != shaped
        assert (info["episode"]["l"], info["TimeLimit.truncated"]) == (steps, not terminated)
        compared.add(terminated)
    assert compared == {True, False}


def test_the_reward_is_highest_at_rest_on_the_goal():
    on_goal = np.array([0, 0, np.pi, 0, 0, 0, np.pi, 0, -1, 1, -1], np.float32)
    best, *nudged = started(TRANSITIONS).rewards(
        np.array([on_goal, *on_goal + 0.1 * np.eye(11)[[0, 2, 3, 4, 7]]])
    )
    assert best == pytest.approx(1.5) and max(nudged) < best


def test_a_goal_is_drilled_until_it_is_held():
    env = SwingUpTraining(make_vec_env(TRANSITIONS, 512, action_repeat=3))
    env.seed(0), env.reset(), idle(env, 400)
    running = env.curriculum._running
    hanging = (running["state"][:, -3:] < 0).all(axis=1)  # the only goal that holds by itself
    assert list(env.curriculum.held > 0.5) == [True] + [False] * 7
    assert (
        (running["kind"][hanging] == DRILL).mean() < 0.4 < 0.8 < (running["kind"][~hanging] == DRILL).mean()
    )


def test_a_rewound_start_coasts_back_to_the_goal():
    env = SwingUpTraining(make_vec_env(CART_DOUBLE, 256, damping=0.0), shares={"drill": 1, "rewound": 1})
    env.seed(0), env.reset(), idle(env, 40)
    env.curriculum.held[:] = 1
    episodes = env.curriculum._draw(512)
    starts = episodes["state"][episodes["kind"] == REWOUND][:100]
    plain = make_vec_env(CART_DOUBLE, 100, damping=0.0, track_limit=10.0)
    plain.reset(), plain.restart(np.arange(100), starts)
    lowest_link = np.array([np.cos(step.observations[:, 2::2]).min(axis=1) for step in idle(plain, 33)])
    assert np.cos(starts[:, 2::2]).min(axis=1).max() < 0.9 < lowest_link.max(axis=0).min()


def test_sb3s_ppo_trains_on_the_same_wrapper_and_features():
    options = {"features_extractor_class": SwingUpFeatures}
    agent = PPO("MlpPolicy", started(CART_DOUBLE, 8), n_steps=64, n_epochs=1, policy_kwargs=options).learn(
        512
    )
    assert len(agent.ep_info_buffer) > 8


def test_a_recipe_learns_a_users_own_plant_from_anywhere():
    plant = {"link_lengths": (0.4, 0.6), "link_masses": (0.3, 0.1), "cart_mass": 0.8}
    agent = make_agent("cart-double", 0, env_kwargs=plant).learn(3_000_000)
    assert evaluate(agent, CART_DOUBLE, **plant).solved
    assert evaluate(agent, CART_DOUBLE, starts="anywhere", **plant).solved_share > 0.9


@pytest.mark.parametrize("name", ["swing-ups", "hard-swing-ups"])
def test_a_study_far_too_short_does_not_claim_success(name, monkeypatch):
    monkeypatch.setattr(swing_ups, "RECOVERY_STARTS", 20)
    study = STUDIES[name]
    label, recipe = list(study.variants.items())[-1]
    record = Job(recipe.replace(total_timesteps=1, n_envs=64), 0, study.probe)()
    (claim,) = study.analyse({label: [record]}, Path())
    assert claim.verdict == "not met" and record.arrays["recovered"].tolist() == [False] * 20
    assert len(record.episodes) > 0


def test_a_recipe_holds_its_actions_as_long_at_any_dt():
    agent = make_agent("cart-pole", 0, env_kwargs={"dt": 0.002}).learn(1_000_000)
    assert (
        agent.env.get_attr("action_repeat")[0] == 20
        and evaluate(agent, "CartPoleSwingUp-v0", dt=0.002).solved
    )
    assert make_agent("cart-pole", env_kwargs={"action_repeat": 10}).env.get_attr("action_repeat")[0] == 10


def test_a_run_of_sb3s_ppo_hears_of_the_episodes_that_the_wrapper_ends():
    settings = {"policy": "MlpPolicy", "n_steps": 64, "n_epochs": 1}
    recipe = RECIPES["cart-pole"].replace(algorithm=PPO, settings=settings, n_envs=4, evaluate_every=100)
    agent = recipe.build(0).learn(256, history := History(recipe))
    assert history.episodes["length"].tolist() == [episode["l"] for episode in agent.ep_info_buffer] != []
