"""The updates against a plain transcription of paper 1's equations, and their rule for many envs."""

import gymnasium as gym
import numpy as np
import pytest

from agents import NGnetActorCritic
from agents.ngnet import updates
from agents.ngnet.basis import Activations
from tests.agents.ngnet.helpers import PlainBasis
from tests.helpers import CART_POLE, COUPLED


class Transcript(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **kwargs):
        self.last, info = self.env.reset(**kwargs)
        self.episodes.append([])
        return self.last, info

    def step(self, action):
        result = self.env.step(action)
        self.episodes[-1].append((self.last, action.copy(), np.float32(result[1]), result[0], result[2]))
        self.last = result[0]
        return result


class EndsEarly(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, info["step"] == 45, truncated, info


@pytest.mark.parametrize(("env_id", "counts"), [(CART_POLE, [5] * 4), (COUPLED, [3, 2, 4, 2, 3, 2])])
@pytest.mark.parametrize("ending", [gym.Wrapper, EndsEarly])
def test_the_updates_equal_equations_11_to_15(env_id, counts, ending):
    alpha, beta, gamma, decay, sigma, width = 0.02, 0.1, 0.97, 0.8, 0.7, 0.6
    env = Transcript(ending(gym.make(env_id, max_episode_steps=60)))
    settings = {
        "critic_learning_rate": alpha,
        "gamma": gamma,
        "trace_decay": decay,
        "noise": sigma,
        "width": width,
    }
    agent = NGnetActorCritic(
        "NGnetPolicy", env, beta, update="paper", grid=counts, settling_steps=None, seed=0, **settings
    )
    agent.learn(150).learn(130)  # each ends inside an episode, whose trace must not reach the next

    b = PlainBasis(env.unwrapped.observation_ranges, env.unwrapped.observation_periodic, counts, width)
    v, w = np.zeros(len(b.centres)), np.zeros((len(b.centres), env.action_space.shape[0]))
    noises = []
    for episode in env.episodes:
        e, v_change, w_change = np.zeros_like(v), np.zeros_like(v), np.zeros_like(w)
        for s, action, r, s_next, terminated in episode:
            share = (action.astype(float) + 1) / 2
            sigma_n = np.log(share / (1 - share)) - b(s) @ w  # equation 14, solved for the noise
            delta = r + gamma * (0 if terminated else v @ b(s_next)) - v @ b(s)  # equations 3 and 11
            e = b(s) + decay * e  # equation 13
            v_change += alpha * e * delta  # equation 12
            w_change += beta * delta * np.outer(b(s), sigma_n)  # equation 15
            noises.append(sigma_n)
        v, w = v + v_change, w + w_change
    assert np.abs(w).max() > 1e-3 and np.std(noises) == pytest.approx(sigma, rel=0.4)
    np.testing.assert_allclose(agent.policy.critic.weights.ravel(), v, atol=1e-10)
    np.testing.assert_allclose(
        agent.policy.actor.weights.reshape(w.shape[::-1]).T, w, atol=1e-6
    )  # float32 actions
    np.testing.assert_allclose(
        agent.predict(s, deterministic=True)[0], 2 / (1 + np.exp(-b(s) @ w)) - 1, atol=1e-6
    )


def test_the_defaults_do_not_depend_on_the_rewards_scale():
    def actor(scale):
        env = gym.wrappers.TransformReward(gym.make(CART_POLE), lambda reward: scale * reward)
        return NGnetActorCritic("NGnetPolicy", env, seed=0).learn(3000).policy.actor.weights

    assert np.abs(actor(1)).max() > 0.1
    np.testing.assert_allclose(actor(1024), actor(1), atol=1e-6)


@pytest.mark.parametrize("n_envs", [1, 48, 1000])
def test_a_round_of_any_number_of_envs_forgets_about_a_tenth(n_envs):
    elsewhere = Activations(np.ones((1, 1)), np.array([[0.0, 1.0]]))
    statistics = np.ones((2, 1, 2))
    for _ in range(n_envs):
        statistics = updates.advantage_statistics(statistics, elsewhere, np.ones(1), n_envs)
    np.testing.assert_allclose(statistics[:, 0, 0], 0.9, atol=0.005)


@pytest.mark.parametrize("n_envs", [1, 48, 1000])
def test_envs_in_the_same_states_count_as_one_long_segment(n_envs):
    visits = 0.0
    for _ in range(10 * n_envs):
        visits = updates.round_visits(visits, 7.0, n_envs)
    assert visits == pytest.approx(7 * n_envs, rel=1e-3)
