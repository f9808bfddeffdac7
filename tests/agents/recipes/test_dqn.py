"""The recipes of paper 2."""

from stable_baselines3 import DQN

from agents import evaluate, make_agent
from tests.helpers import TRIPLE


def test_dqn_paper_is_sb3s_own_dqn_with_two_separate_networks():
    agent = make_agent("dqn-paper", 0, n_envs=2, gradient_steps=1, target_update_interval=600).learn(1200)
    assert type(agent).train is DQN.train and agent.q_net is not agent.q_net_target
    assert all(weights.any() for weights in agent.q_net.parameters())
    assert [layer.out_features for layer in agent.q_net.q_net[::2]] == [16, 64, 256, 1024, 2]


def test_the_dqn_recipe_solves_the_triple_pendulum_and_reports_raw_returns():
    agent = make_agent("dqn", 0).learn(120_000)
    assert evaluate(agent, TRIPLE).solved
    assert 3400 < agent.replay_buffer.episode_returns[0] < 3554
