import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack

from agents import NGnetActorCritic, evaluate, load_run, make_vec_env, record, train
from tests.agents.helpers import command
from tests.helpers import CART_POLE, FURUTA

PLANT = {"pole_length": 0.4, "start_noise": 0.2, "max_episode_steps": 50}


def returns(policy, *args, **kwargs):
    return evaluate(policy, *args, n_episodes=2, **kwargs).returns.tolist()


@pytest.fixture
def agent():
    env_kwargs = PLANT | {"randomize": {"cart_mass": (2, 3)}}
    return train("ngnet", out="run", total_timesteps=200, env_kwargs=env_kwargs)


def test_what_the_caller_leaves_out_is_the_runs_but_for_randomize(agent):
    wanted = returns(agent.policy, CART_POLE, **PLANT)  # a bare policy knows no env
    for each in (agent, load_run("run"), NGnetActorCritic.load("run/model.zip")):
        assert returns(each) == returns(each, CART_POLE) == wanted
    assert returns(agent, f"pendulum_envs:{CART_POLE}") == wanted
    assert returns(agent, gravity=3) == returns(agent.policy, CART_POLE, gravity=3, **PLANT) != wanted
    assert record(agent, path="a.gif").content == record(agent.policy, CART_POLE, "b.gif", **PLANT).content


@pytest.mark.parametrize(
    ("given", "dropped"),
    [
        ({"starts": "anywhere"}, "start_noise"),
        ({"randomize": {"pole_length": (1, 2)}}, "pole_length"),
        ({"duration": 70}, "max_episode_steps"),
    ],
)
def test_what_the_caller_gives_wins_over_what_it_would_clash_with(agent, given, dropped):
    kept = {name: value for name, value in PLANT.items() if name != dropped}
    assert returns(agent, **given) == returns(agent.policy, CART_POLE, **kept, **given)


def test_python_and_the_command_give_one_score(capsys):
    train("ngnet", out="run", total_timesteps=200, env_kwargs=PLANT)
    assert command("evaluate", "run") == 0
    assert capsys.readouterr().out == f"{evaluate(load_run('run'), CART_POLE)}\n"


@pytest.mark.parametrize("make", [gym.make, make_vec_env])
def test_an_env_that_was_made_by_hand_gives_its_plant_and_not_its_training_episodes(make):
    agent = PPO("MlpPolicy", make(FURUTA, pole_length=0.2, starts="anywhere", max_episode_steps=9), seed=0)
    agent.env.env_method("set_wrapper_attr", "gravity", 5.0)
    assert returns(agent) == returns(agent.policy, FURUTA, pole_length=0.2, gravity=5.0)


def test_a_new_env_is_the_agents_own_from_then_on(agent):
    agent.set_env(make_vec_env(CART_POLE, gravity=4.0))
    assert returns(agent) == returns(agent.policy, CART_POLE, gravity=4.0)


def test_another_packages_env_keeps_its_arguments():
    agent = PPO("MlpPolicy", env_util.make_vec_env("Pendulum-v1", env_kwargs={"g": 2.0}), seed=0)
    assert returns(agent) == returns(agent.policy, "Pendulum-v1", g=2.0) != returns(agent, g=10.0)


def test_an_env_that_cannot_be_made_again_is_asked_for():
    with pytest.raises(ValueError, match="pass the env's id"):
        evaluate(lambda _: np.zeros(1))
    agent = PPO("MlpPolicy", gym.wrappers.TransformAction(gym.make(CART_POLE), np.negative, None))
    with pytest.raises(ValueError, match="wrapped in TransformAction"):
        evaluate(agent)
    stacked = VecFrameStack(make_vec_env(CART_POLE), 2)
    with pytest.raises(ValueError, match="wrapped in VecFrameStack"):
        evaluate(PPO("MlpPolicy", stacked))
    with pytest.raises(ValueError, match="no time limit"):
        evaluate(PPO("MlpPolicy", "CliffWalking-v1"))


def test_an_env_in_another_process_tells_its_plant_while_it_is_open():
    def make():
        return gym.wrappers.TransformReward(gym.make("Pendulum-v1", g=2.0), lambda reward: reward / 10)

    agent = PPO("MlpPolicy", SubprocVecEnv([make], start_method="fork"), seed=0)
    assert returns(agent) == returns(agent.policy, "Pendulum-v1", g=2.0)
    agent.env.close()
    assert returns(agent, "Pendulum-v1", g=3.0) == returns(agent.policy, "Pendulum-v1", g=3.0)


def test_a_model_file_remembers_the_plant_that_the_agent_was_on(agent):
    agent.set_env(gym.make(CART_POLE, pole_mass=0.6))
    agent.save("moved")
    assert returns(NGnetActorCritic.load("moved")) == returns(agent.policy, CART_POLE, pole_mass=0.6)
    agent.set_env(gym.wrappers.TransformAction(gym.make(CART_POLE), np.negative, None))
    agent.save("wrapped")
    with pytest.raises(ValueError, match="wrapped in TransformAction"):
        evaluate(NGnetActorCritic.load("wrapped"))


def test_the_command_settles_a_clash_as_python_does(agent, capsys):
    changes = {"starts": "anywhere", "cart_mass": 1.5, "duration": 70}
    assert command("evaluate", "run", *(f"--set={name}={value}" for name, value in changes.items())) == 0
    assert capsys.readouterr().out == f"{evaluate(agent, **changes)}\n"
