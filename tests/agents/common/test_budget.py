import pytest
from stable_baselines3 import DQN

from agents import load_run, make_agent, train


def test_a_recipe_in_pieces_follows_one_schedule():
    agent = make_agent("dqn", 0, total_timesteps=4000, learning_starts=10**6)
    for steps in (640, 1280):
        agent.learn(640, reset_num_timesteps=False)
        assert agent.exploration_rate == pytest.approx(1 - 0.95 * steps / (0.4 * 4000))
    agent.save("model")
    assert DQN.load("model").exploration_rate == agent.exploration_rate


def test_a_call_that_starts_afresh_is_a_whole_training():
    agent = make_agent("dqn", 0, learning_starts=10**6).learn(800)
    assert agent.exploration_rate == 0.05


def test_a_resume_takes_the_new_budget():
    train("ngnet", out="run", total_timesteps=100)
    train("ngnet", out="run", resume=True, total_timesteps=300)
    assert load_run("run").budget == 300
