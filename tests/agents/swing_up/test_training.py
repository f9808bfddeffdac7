import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from agents import RECIPES, SwingUpFeatures, SwingUpTraining, evaluate, make_agent, make_vec_env
from agents.runs.history import History
from tests.helpers import CART_DOUBLE, CART_POLE, TRANSITIONS, TRIPLE


def started(env_id, n_envs=64, **settings):
    env = SwingUpTraining(make_vec_env(env_id, n_envs), **settings)
    env.seed(0), env.reset()
    return env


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


@pytest.mark.parametrize(
    ("overrides", "repeat"),
    [({}, 4), ({"env_kwargs.action_repeat": 1}, 1), ({"training_env_kwargs.action_repeat": 1}, 1)],
)
def test_a_repeat_of_one_that_was_given_stays(overrides, repeat):
    env = RECIPES["cart-pole"].replace(n_envs=2, **overrides).make_env()
    assert env.get_attr("action_repeat") == [repeat] * 2


def test_a_repeat_of_one_that_was_assigned_stays():
    env = make_vec_env(CART_POLE, 2)
    env.set_attr("action_repeat", 1)
    assert SwingUpTraining(env, hold_seconds=0.04).get_attr("action_repeat") == [1, 1]


@pytest.mark.parametrize("max_episode_steps", [600, 2000, -1])
def test_actions_are_held_in_an_env_with_another_time_limit(max_episode_steps):
    env = SwingUpTraining(make_vec_env(CART_POLE, max_episode_steps=max_episode_steps), hold_seconds=0.04)
    assert env.get_attr("action_repeat") == [4]
