import gymnasium as gym
import numpy as np
import pytest
from helpers import CART_DOUBLE, CART_POLE, COUPLED, TRIPLE
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from agents import RECIPES, evaluate, make_agent, make_vec_env
from agents.training.evaluation import FIRST_SEED


def by_hand(policy, env_id, seed):
    env, total, over = gym.make(env_id), 0, False
    observation, _ = env.reset(seed=seed)
    while not over:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, over = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize("env_id", [CART_POLE, CART_DOUBLE, "Pendulum-v1"])
@pytest.mark.parametrize("wrapper", [None, gym.Wrapper])
def test_returns_equal_a_plain_loop(env_id, wrapper):
    def policy(observation):
        return np.sign(observation[2:3]) / 2 + 0.1

    result = evaluate(policy, env_id, 3, wrapper=wrapper)
    np.testing.assert_allclose(result.returns, [by_hand(policy, env_id, FIRST_SEED + i) for i in range(3)])
    assert result.solved is (None if env_id == "Pendulum-v1" else False)


def test_each_goal_is_as_defined():
    up, down = np.zeros((500, 6)), np.tile([np.pi, 0], (500, 3))
    chain = gym.make(COUPLED).unwrapped.task
    assert chain.succeeded(0, np.vstack([down[:350], up[:150]]))
    assert not chain.succeeded(0, np.vstack([down[:351], up[:149]]))
    assert not chain.succeeded(0, up + np.arccos(0.949))
    assert [chain.solved(np.zeros(100), np.arange(100) < count) for count in (89, 90)] == [False, True]
    triple, held = (
        gym.make(TRIPLE).unwrapped.task,
        np.vstack([np.zeros((200, 15)), np.full((100, 15), np.pi)]),
    )
    assert [
        triple.succeeded(3400, held),
        triple.succeeded(3399, held),
        triple.succeeded(3400, held[:-1]),
    ] == [True, False, False]
    cart_pole = gym.make(CART_POLE).unwrapped.task
    assert [cart_pole.solved(np.array([-100, worst]), None) for worst in (-200, -201)] == [True, False]
    assert [task.goal_starts for task in (cart_pole, triple, chain)] == [20, 1, 100]


def test_an_agent_is_scored_through_its_own_normalisation():
    env = VecNormalize(make_vec_env(CART_POLE))
    agent = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    expected = by_hand(
        lambda o: agent.predict(env.normalize_obs(o), deterministic=True)[0], CART_POLE, FIRST_SEED
    )
    assert evaluate(agent, CART_POLE, 1).mean_return == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match="another env"):
        evaluate(agent, COUPLED)


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_acts_on_its_envs_observations(name):
    recipe = RECIPES[name]
    assert np.isfinite(evaluate(make_agent(name, 0), recipe.env_id, 1, **recipe.env_kwargs).mean_return)


def test_overrides_reach_their_place_and_leave_the_table_alone():
    agent = make_agent(
        "dqn", gamma=0.5, n_envs=2, **{"replay_buffer_kwargs.n_episodes": 7, "env_kwargs.power": 0.01}
    )
    assert (agent.gamma, agent.n_envs, agent.env.get_attr("task")[0].power) == (0.5, 2, 0.01)
    assert (agent.replay_buffer.n_episodes, agent.replay_buffer.recent_episodes) == (7, 50)
    assert make_agent("dqn").replay_buffer.n_episodes == 100
    assert (
        type(make_agent("dqn", replay_buffer_class="ReplayBuffer", buffer_size=80).replay_buffer)
        is ReplayBuffer
    )
    for call, words in ((lambda: make_agent("dqm"), "ngnet"), (lambda: make_agent("ae", gama=1), "gama")):
        with pytest.raises((ValueError, TypeError), match=words):
            call()


def test_short_episodes_easy_starts_and_scaled_rewards_cannot_pass_for_solved():
    def rest(_):
        return [0.0]

    assert evaluate(rest, CART_POLE, 2, max_episode_steps=100).solved is None
    assert evaluate(rest, CART_POLE, 2, upright_starts=1.0, upright_noise=0.0).solved is None
    scaled = evaluate(
        rest, CART_POLE, 2, wrapper=lambda env: gym.wrappers.TransformReward(env, lambda r: r / 10)
    )
    assert (scaled.solved, scaled.mean_return) == (False, pytest.approx(-1000, abs=3))
    with pytest.raises(ValueError, match="never end"):
        evaluate(rest, CART_POLE, max_episode_steps=-1)
    with pytest.raises(ValueError, match="policy's action"):
        evaluate(lambda _: 0.0, CART_POLE)
