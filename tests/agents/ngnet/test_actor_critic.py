"""What the NGnet agents learn: at their defaults, under offset rewards, on many envs and in short calls."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from agents import AEStateWrapper, NGnetActorCritic, evaluate, make_agent, make_vec_env
from tests.agents.ngnet.helpers import PROBES, both, greedy, short, trained
from tests.helpers import CART_POLE, COUPLED


@pytest.mark.parametrize(("recipe", "steps"), [("ngnet", 500_000), ("ae", 700_000)])
def test_the_defaults_solve_the_cart_pole(recipe, steps):
    assert evaluate(make_agent(recipe, seed=0).learn(steps), CART_POLE).solved


def test_the_defaults_learn_an_env_that_publishes_nothing():
    agent = NGnetActorCritic("NGnetPolicy", "Pendulum-v1", seed=0).learn(80_000)
    assert evaluate(agent, "Pendulum-v1").mean_return > -250  # doing nothing earns about -1,200


def rewarded(function, env=None):
    return wrappers.TransformReward(env or short(), function)


@pytest.mark.parametrize(("algorithm", "steps"), [(NGnetActorCritic, 10_800), (AEStateWrapper, 900)])
def test_the_policy_does_not_depend_on_a_large_offset(algorithm, steps):
    above, below = (trained(rewarded(lambda r, by=by: r + by), algorithm, steps) for by in (10, -30))
    if algorithm is AEStateWrapper:  # the other has played on until it knew, so its runs have parted
        np.testing.assert_allclose(greedy(above, PROBES), greedy(below, PROBES), atol=0.01)
    for agent, offset in ((above, 10), (below, -30)):
        rewards_expected = agent.policy.value(PROBES) * (1 - agent.gamma)
        np.testing.assert_allclose(rewards_expected, offset - 0.5, atol=0.7)


class Cliff(gym.Env):
    """A positive action ends the episode, which is right only if living costs."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.np_random.random(), bool(action[0] > 0), False, {}


@both
@pytest.mark.parametrize("offset", [10, -10])
def test_an_offset_still_counts_where_episodes_terminate(algorithm, offset):
    env = rewarded(lambda reward: reward + offset, wrappers.TimeLimit(Cliff(), 20))
    agent = trained(env, algorithm, 300, input_ranges=[(-1, 1)])
    assert (greedy(agent, [0.0]).item() > 0) == (offset < 0)


def test_short_calls_solve_it():
    agent = make_agent("ngnet", 0)
    for _ in range(2000):
        agent.learn(130, reset_num_timesteps=False)
    assert evaluate(agent, CART_POLE).solved


@pytest.mark.parametrize("seed", [9, 17])
def test_the_autoencoder_does_not_learn_to_flee_the_track(seed):
    """With a critic that starts at 0, these seeds earn about -980 throughout."""
    agent = make_agent("ae", seed).learn(150_000)
    assert np.mean([episode["r"] for episode in agent.ep_info_buffer]) > -800


@pytest.mark.parametrize(("n_envs", "seed"), [(48, 4), (64, 0)])
def test_many_envs_solve_it_and_it_stays_solved_at_every_moment_of_their_episodes(n_envs, seed):
    """They go through their episodes together, so each 40,000 steps end at another moment."""
    agent = make_agent("ngnet", seed, n_envs=n_envs).learn(440_000)
    for _ in range(4):
        agent.learn(40_000, reset_num_timesteps=False)
        assert evaluate(agent, CART_POLE).solved


def test_a_solved_agent_can_go_on_with_8_envs():
    make_agent("ngnet", 0).learn(300_000).save("solved")
    agent = NGnetActorCritic.load("solved", make_vec_env(CART_POLE, 8))
    assert evaluate(agent.learn(16_000, reset_num_timesteps=False), CART_POLE).solved


def test_learning_needs_an_env_of_the_agents_own_sizes():
    agent = trained(make_vec_env(CART_POLE, 2), steps=10)
    for env in (make_vec_env(CART_POLE, 40), make_vec_env(CART_POLE, 2, sensors=8), make_vec_env(COUPLED, 2)):
        with pytest.raises((AssertionError, ValueError), match=r"number of environments|spaces do not match"):
            agent.set_env(env)
        agent.env = env
        with pytest.raises(ValueError, match="the agent was built for"):
            agent.learn(100, reset_num_timesteps=False)
    agent.env = None
    with pytest.raises(ValueError, match="no env"):
        agent.learn(100)


def test_a_callback_cannot_swap_the_env():
    agent = trained(short(), steps=10)
    with pytest.raises(ValueError, match="env cannot change during learn"):
        agent.learn(100, lambda *_: agent.set_env(short()) or True)
