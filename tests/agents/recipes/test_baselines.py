from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from agents import make_agent, train
from agents.recipes.catalogue import get_recipe
from agents.runs.folder import Run
from agents.studies.jobs import Job
from tests.agents.helpers import command
from tests.helpers import FURUTA, TRIPLE, same_weights


class Blank(gym.Env):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


@pytest.fixture
def register(monkeypatch):
    def register(env_id, space):
        spec = gym.envs.registration.EnvSpec(env_id, Blank, max_episode_steps=2, kwargs={"space": space})
        monkeypatch.setitem(gym.registry, env_id, spec)

    return register


def test_ppo_and_sac_are_sb3s_own_to_the_bit():
    plain_ppo = PPO("MlpPolicy", VecNormalize(make_vec_env("Pendulum-v1")), n_steps=64, seed=1).learn(128)
    assert same_weights(make_agent("ppo", 1, env_id="Pendulum-v1", n_steps=64).learn(128), plain_ppo)
    plain_sac = SAC("MlpPolicy", gym.make(FURUTA), seed=1).learn(105)
    assert same_weights(make_agent("sac", 1, env_id=FURUTA).learn(105), plain_sac)


def test_each_env_has_its_own_folder_and_resumes_in_it(register):
    register("mine/CartPole-v1", spaces.Box(-1, 1, (2,)))
    short = ["train", "ppo", "--set", "n_steps=64", "--env"]
    for env in ("CartPole-v1", "mine/CartPole-v1", f"pendulum_envs:{TRIPLE}"):
        assert command(*short, env, "--steps", 64) == 0
    names = {"ppo-CartPole-v1-0", "ppo-mine+CartPole-v1-0", f"ppo-{TRIPLE}-0"}
    assert {path.name for path in Path("runs").iterdir()} == names
    assert command(*short, f"pendulum_envs/{TRIPLE}", "--steps", 128, "--resume") == 0
    assert Run(f"runs/ppo-{TRIPLE}-0").load_agent().num_timesteps == 128
    assert "in CartPole-v1" in command(*short, "Acrobot-v1", "--resume", "--out", "runs/ppo-CartPole-v1-0")


IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)


@pytest.mark.parametrize(
    ("space", "policy"),
    [
        (IMAGE, "CnnPolicy"),
        (spaces.Box(0, 255, (2, 8, 40), np.uint8), "MlpPolicy"),
        (spaces.Discrete(3), "MlpPolicy"),
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(-1, 1, (2,))), "MultiInputPolicy"),
    ],
)
def test_the_policy_suits_the_observations_unless_one_is_named(register, space, policy):
    register("Blank-v0", space)
    for name in ("ppo", "sac"):
        assert get_recipe(name, env_id="Blank-v0").settings["policy"] == policy
    assert get_recipe("ppo", env_id="Blank-v0", policy="Other").settings["policy"] == "Other"
    record = Job(get_recipe("ppo", env_id="Blank-v0", n_steps=8, batch_size=8, total_timesteps=8), 0)()
    assert len(record.episodes) == 4 and len(record.evaluations) == 1


@pytest.mark.parametrize("name", ["ppo", "sac", "fast-ppo"])
def test_images_with_their_channels_last_are_scored_and_resumed(register, name):
    register("Camera-v0", spaces.Box(0, 255, (36, 40, 3), np.uint8))
    small = "buffer_size=8" if name == "sac" else "n_steps=2"
    arguments = ["train", name, "--env", "Camera-v0", "--set", small, "--out", "run"]
    assert command(*arguments, "--steps", 2) == command(*arguments, "--steps", 34, "--resume") == 0
    assert Run("run").load_agent().num_timesteps >= 34


def test_images_get_a_buffer_and_a_batch_that_fit_in_memory():
    pixels = {"env_kwargs.observation": "pixels"}
    buffer = make_agent("sac", **pixels).replay_buffer
    assert 2**29 < buffer.observations.nbytes + buffer.next_observations.nbytes <= 2**30
    assert get_recipe("fast-ppo", **pixels).n_envs == 16 < get_recipe("fast-ppo", env_id=FURUTA).n_envs


def test_fast_ppo_sizes_itself_to_a_small_budget():
    agent = make_agent("fast-ppo", total_timesteps=50_000)
    assert 50_000 / (agent.n_envs * agent.n_steps) > 40
    assert get_recipe("fast-ppo", total_timesteps=50_000, n_envs=256).n_envs == 256
    assert get_recipe("fast-ppo").n_envs == 256


def test_fast_ppo_takes_dict_observations(register):
    register("Parts-v0", spaces.Dict(place=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(3)))
    assert make_agent("fast-ppo", env_id="Parts-v0", total_timesteps=10).learn(10).num_timesteps == 10


def test_fast_ppo_resumes_with_its_envs_and_where_its_rate_was():
    train("fast-ppo", out="run", total_timesteps=2048)
    agent = train("fast-ppo", out="run", resume=True, total_timesteps=3072)
    assert agent.num_timesteps == 3072
    rate = 3e-5 + (3e-3 - 3e-5) / 3  # two thirds of the budget were done before the last rollout
    assert agent._rate() == pytest.approx(rate)
    assert train("fast-ppo", out="run", resume=True, total_timesteps=16_384).n_envs == 1
