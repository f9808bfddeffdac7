import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import Recipe, load_run, train
from agents.runs.checkpoint import save_agent
from tests.agents.helpers import SHORT
from tests.helpers import CART_POLE, assert_same


def as_a_dict(env):
    space = gym.spaces.Dict(state=env.observation_space)
    return DummyVecEnv([lambda: gym.wrappers.TransformObservation(gym.make(CART_POLE), _in_a_dict, space)])


def _in_a_dict(observation):
    return {"state": observation}


def fields(buffer):
    names = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "pos", "full")
    return {name: getattr(buffer, name, None) for name in names}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"buffer_size": 20},
        {"n_steps": 3},
        {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
    ],
)
def test_a_checkpoint_holds_what_was_stored_and_gives_the_whole_buffer_back(settings):
    settings = {"policy": "MlpPolicy", "policy_kwargs": {"net_arch": [4]}} | settings
    agent = train(Recipe(CART_POLE, SAC, settings, 50, env_kwargs=SHORT), out="run")
    assert Path("run/model.zip").stat().st_size < 100_000  # a million rows take 48 MB
    assert_same(fields(load_run("run").replay_buffer), fields(agent.replay_buffer))


def test_a_buffer_of_dict_observations_too():
    agent = SAC("MultiInputPolicy", as_a_dict(gym.make(CART_POLE)), policy_kwargs={"net_arch": [4]}).learn(9)
    save_agent(Path("model.zip"), agent, {}, with_buffer=True)
    content = zipfile.ZipFile("model.zip").read("replay_buffer.pkl")
    assert len(content) < 10_000
    assert_same(fields(pickle.loads(content)), fields(agent.replay_buffer))


def test_gymnasiums_normaliser_keeps_its_statistics(monkeypatch):
    def make(**kwargs):
        return NormalizeObservation(gym.make("Pendulum-v1").unwrapped)

    spec = gym.envs.registration.EnvSpec("Normalised-v0", make, max_episode_steps=10)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    agent = train("sac", out="run", env_id=spec.id, total_timesteps=30)
    assert_same(*(vars(each.env.get_attr("obs_rms")[0]) for each in (agent, load_run("run"))))
