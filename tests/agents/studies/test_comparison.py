"""The general-purpose recipes on any env, comparisons of recipes, and budgets in seconds."""

import dataclasses
import time
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from agents import RECIPES, make_agent
from agents.common.clock import cpu_clock
from agents.recipes.catalogue import get_recipe
from agents.runs import history
from agents.runs.folder import Run
from agents.studies import STUDIES, compare
from agents.studies.jobs import Job, Pilot
from tests.agents.helpers import command
from tests.helpers import CART_POLE, FURUTA, IDS, TRIPLE, same_weights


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
    assert "on CartPole-v1" in command(*short, "Acrobot-v1", "--resume", "--out", "runs/ppo-CartPole-v1-0")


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


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train sac --env CartPole-v1", "SAC cannot run on CartPole-v1"),
        ("train ppo --env Pendulm-v1", "Pendulum"),
        ("train ppo --env nowhere:Thing-v0", "nowhere"),
        ("train ppo --env CliffWalking-v1", "max_episode_steps"),
        ("train ppo --env Blackjack-v1 --set env_kwargs.max_episode_steps=9", "Tuple"),
        ("train ppo --env Pendulum-v1 --set env_id=CartPole-v1", "not both"),
        ("study ppo sac --env Pendulm-v1", "Pendulum"),
        ("study ppo sca --steps 9", "sac"),
        ("study ppo sac --steps 9 --set n_epochs=2", "SAC has no setting n_epochs"),
        ("study ppo --env Pendulum-v1 --grid env_id=CartPole-v1", "env_id is set twice"),
        ("study ppo --seconds 3 --steps 100", "not both"),
        ("study ppo --seconds 0", "seconds"),
        ("study ppo --seconds inf", "seconds"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, words):
    message = command(*arguments.split())
    assert message.startswith("error: ") and words in message and "\n" not in message
    assert not any(Path().iterdir())


def test_a_study_compares_a_users_recipe_across_envs_and_says_what_cannot_run(capsys):
    Path("mine.py").write_text(
        "from stable_baselines3 import A2C\nfrom agents import Recipe\n"
        f"MINE = Recipe('{CART_POLE}', A2C, {{'policy': 'MlpPolicy'}}, 10**6)"
    )
    envs = ["--env", "CartPole-v1", "--env", "Pendulum-v1"]
    assert command("study", "sac", "mine.py:MINE", *envs, "--steps", 105, "--seeds", 1, "--workers", 1) == 0
    printed = capsys.readouterr().out
    assert "| CartPole-v1 | cannot run |" in printed and "Discrete(2)" in printed and "failed" not in printed
    (folder,) = Path("results").glob("study-sac-MINE-*")
    table = pd.read_csv(folder / "runs.csv")
    assert list(table["variant"]) == ["MINE on CartPole-v1", "sac on Pendulum-v1", "MINE on Pendulum-v1"]
    assert set(table["steps"]) == {105} and (folder / "against-seconds.pdf").exists()


def test_a_budget_in_seconds_becomes_steps_that_are_kept_and_repeat_the_run():
    short = {"env_kwargs.max_episode_steps": 20}
    study = compare("timed", ["ngnet", "dqn"], [CART_POLE], [5], seconds=0.05, fixed=short)
    first = study.run(workers=1)
    assert list(first.results.refusals) == [f"dqn on {CART_POLE}"] and not first.results.failures
    (record,) = first.results.records[f"ngnet on {CART_POLE}"]
    steps = record.settings["total_timesteps"]
    again = make_agent("ngnet", 5, **short).learn(steps)
    assert list(record.episodes["return"][-50:]) == [episode["r"] for episode in again.ep_info_buffer][-50:]
    assert steps != RECIPES["ngnet"].total_timesteps
    kept = {path: path.read_bytes() for path in Path("results/records").iterdir()}
    only_ngnet = dataclasses.replace(study, variants=dict(list(study.variants.items())[:1]))
    assert only_ngnet.run(workers=1).results.files == first.results.files
    assert {path: path.read_bytes() for path in Path("results/records").iterdir()} == kept


class _Metered(gym.Wrapper):
    """Each step costs a millisecond of the test's own clock."""

    now = 0.0

    def step(self, action):
        _Metered.now += 0.001
        return super().step(action)


@pytest.fixture
def metered(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Metered-v0", lambda: _Metered(gym.make("CartPole-v1")))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setattr(history, "cpu_clock", lambda: _Metered.now)
    return get_recipe("ppo", env_id=spec.id, n_steps=64, n_epochs=1, total_timesteps=320)


def test_a_pilot_counts_the_steps_that_fit(metered):
    assert Pilot(metered, 0.25)().arrays["steps"] == 250
    assert Pilot(metered, 0.25).file_name != Pilot(metered, 0.5).file_name


def test_evaluations_follow_updates_and_cost_no_training_seconds(metered):
    evaluations = Job(metered, 0)().evaluations
    assert list(evaluations["timesteps"]) == [128, 256, 320]
    assert list(evaluations["seconds"]) == [0.128, 0.256, 0.32]


def test_the_clock_counts_the_processs_own_time_but_not_compiling(monkeypatch):
    now = [0.0]

    def kernel():
        return slow_to_compile()

    def slow_to_compile():
        raise NotImplementedError

    @numba.extending.overload(slow_to_compile)
    def _compile():
        now[0] += 5
        return lambda: 1

    monkeypatch.setattr(time, "process_time", lambda: now[0])
    before = cpu_clock()
    assert numba.njit(kernel)() == 1 and now[0] >= 5
    now[0] += 2
    assert cpu_clock() - before == pytest.approx(2)


def test_the_baselines_study_has_the_recipes_that_train_runs_on_every_id():
    study = STUDIES["baselines"]
    for env_id in IDS:
        for name in ("ppo", "sac", "fast-ppo"):
            assert study.variants[f"{name} on {env_id}"] == get_recipe(name, env_id=env_id)
    assert study.shortened().seconds == study.seconds / 25
