"""Files written by each released format still open whole. Never rewrite the samples: add a folder."""

import dataclasses
import json
import pickle
import pkgutil
import shutil
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO

from agents import (
    RECIPES,
    AEStateWrapper,
    EpisodeCallback,
    FastPPO,
    NGnetActorCritic,
    PlanImitation,
    PlannedPPO,
    load_run,
    make_agent,
    make_vec_env,
    train,
)
from agents.common.old_paths import OLD_PATHS
from agents.common.storage import FORMAT_VERSION
from agents.evaluation.scoring import run_episodes
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from agents.studies.executors import Cores
from agents.studies.records import Record
from tests.helpers import CART_POLE, PENDUBOT, ROOT, run_python, same_weights


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request):
    return ROOT / f"tests/stored/v{request.param}"


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize(
    ("name", "algorithm"), [("ngnet", NGnetActorCritic), ("ae", AEStateWrapper), ("imitation", PlanImitation)]
)
def test_a_model_predicts_the_same_and_goes_on_learning(folder, expected, name, algorithm):
    agent = algorithm.load(folder / name, make_vec_env(CART_POLE))
    actions, _ = agent.predict(np.array(expected["observations"]), deterministic=True)
    np.testing.assert_allclose(actions, expected[name], atol=1e-6)
    assert not same_weights(agent.learn(1000, reset_num_timesteps=False), algorithm.load(folder / name))


def test_a_replay_buffer(folder, expected):
    agent = make_agent("dqn")
    agent.load_replay_buffer(folder / "buffer.pkl")
    assert agent.replay_buffer.episode_returns == expected["buffer"]
    assert agent.replay_buffer.sample(5).observations.shape == (5, 12)


def test_a_run_folder_resumes(folder, expected):
    run = Run(shutil.copytree(folder / "run", "run"))
    agent = run.resume(log := RunLog(run))
    np.testing.assert_allclose(
        agent.q_net(th.full((1, 12), 0.5, device=agent.device)).tolist(), expected["q_values"], rtol=1e-5
    )
    assert agent.replay_buffer.episode_returns == expected["buffer"]
    agent.learn(20, log, reset_num_timesteps=False)
    assert list(log.episodes["timesteps"]) == [10, 20, 30, 40, 50, 60]


def test_a_study_record(folder, expected):
    record = Record.load(folder / "record.npz")
    assert list(record.episodes["return"]) == expected["record"]
    assert record.arrays["heights"].shape == (len(record.evaluations), 10)
    assert not Cores(1).has_current(record)  # nothing says which code made it, or that code is gone


def test_a_run_whose_own_code_names_our_modules_where_the_first_release_had_them(monkeypatch):
    """It is written here, since pickled code opens only in the Python that wrote it."""

    class Mine(NGnetActorCritic):
        watcher = EpisodeCallback

    def wrapper(env):
        import agents.vectors  # noqa: F401

        return make_vec_env(CART_POLE)

    def rate(left):
        return float(issubclass(EpisodeCallback, object))

    for old, moved in (("agents.vec_env", make_vec_env), ("agents.callbacks", EpisodeCallback)):
        monkeypatch.setitem(sys.modules, old, sys.modules[OLD_PATHS[old]])
        monkeypatch.setattr(moved, "__module__", old)
    recipe = RECIPES["ngnet"].replace(algorithm=Mine, training_wrapper=wrapper, learning_rate=rate)
    run = Run.create("run", "mine", recipe, 0)
    recipe.build(0).learn(1000, RunLog(run))
    assert b"agents.vec_env" in (run.folder / "recipe.pkl").read_bytes()
    run_python("-m", "agents.cli", "train", "mine", "--out", "run", "--resume", "--steps", 2000)
    assert run.load_agent().num_timesteps == 2000


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"sensor_noise": 0.3, "duration": 20}, 300),
        ({"duration": 900}, 300),
        ({"max_episode_steps": 900, "action_repeat": 2}, 150),
    ],
)
def test_a_run_with_options_that_were_ignored_opens_as_it_ran(folder, options, calls):
    path = shutil.copytree(folder / "run", Path("run")) / "recipe.pkl"
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()).replace(env_kwargs=options)))
    env = Run("run").load_agent().env
    env.reset()
    assert next(call for call in range(1, 1000) if env.step(np.zeros(1, int))[2][0]) == calls


# Release 0.2.0 has format version 1 too, and stores more kinds of thing.
SECOND = ROOT / "tests/stored/v1/0.2.0"
EXPECTED = json.loads((SECOND / "expected.json").read_text())
ALGORITHMS = {
    "fast_ppo": FastPPO,
    "fast_ppo_discrete": FastPPO,
    "planned_ppo": PlannedPPO,
    "encoded_ppo": AEStateWrapper,
    "encoded_sac": AEStateWrapper,
    "ppo_with_features": PPO,
}


def assert_acts_as_it_did(agent, expected, key="actions"):
    observations = expected["observations"]
    if observations is None:  # frames, which are too large to keep
        observations = make_vec_env(CART_POLE, 3, 0, observation="pixels", action_repeat=8).reset()
    else:
        observations = np.array(observations, np.float32)
    np.testing.assert_allclose(agent.predict(observations, deterministic=True)[0], expected[key], atol=2e-5)


def test_every_path_that_its_files_can_name_resolves():
    for path in EXPECTED["paths"]:
        assert pkgutil.resolve_name(path).__name__


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_its_models_predict_the_same_and_go_on_learning(name):
    env_id = {"fast_ppo_discrete": "CartPole-v1", "planned_ppo": PENDUBOT}.get(name, CART_POLE)
    env = gym.make(env_id) if name == "fast_ppo_discrete" else make_vec_env(env_id, 2)
    agent = ALGORITHMS[name].load(SECOND / name, env)
    assert_acts_as_it_did(agent, EXPECTED["models"][name])
    assert agent.num_timesteps == EXPECTED["models"][name]["steps"]
    if name == "encoded_sac":
        agent.load_replay_buffer(SECOND / "encoded_sac_buffer.pkl")
        assert agent.replay_buffer.size() == 80
    agent.learning_rate = 1e-3
    agent.learn(64, reset_num_timesteps=False)
    assert not same_weights(agent, ALGORITHMS[name].load(SECOND / name))


@pytest.mark.parametrize(("file", "name"), [("fast_policy", "fast_ppo"), ("encoded_policy", "encoded_ppo")])
def test_its_policies_open_alone(file, name):
    policy_class = type(ALGORITHMS[name].load(SECOND / name).policy)
    assert_acts_as_it_did(policy_class.load(SECOND / f"{file}.pth"), EXPECTED["models"][name])


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_its_runs_open_by_load_run_and_by_their_class_and_resume(name):
    expected, folder = EXPECTED["runs"][name], shutil.copytree(SECOND / "runs" / name, Path(name))
    agent = load_run(folder)
    assert 0 < load_run(folder, best=True).num_timesteps <= agent.num_timesteps
    assert_acts_as_it_did(agent, expected)
    assert_acts_as_it_did(Run(folder).recipe.algorithm.load(folder / "model.zip"), expected, "own_actions")
    resumed = train(name, out=folder, resume=True, total_timesteps=expected["steps"] + 64)
    assert resumed.num_timesteps >= expected["steps"] + 64 and not same_weights(resumed, agent)
    if name == "sac":
        assert resumed.replay_buffer.size() == resumed.num_timesteps


@pytest.mark.parametrize(
    ("options", "repeat", "calls"),
    [
        ({"action_repeat": 1}, 4, 1000),
        ({"action_repeat": 2, "max_episode_steps": 700}, 2, 700),
        ({"max_episode_steps": 30, "duration": 900}, 4, 30),
    ],
)
def test_its_runs_have_the_episodes_that_they_had(options, repeat, calls):
    path = shutil.copytree(SECOND / "runs/cart-pole", Path("run")) / "recipe.pkl"
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()).replace(env_kwargs=options)))
    agent = load_run("run")
    assert agent.env.get_attr("action_repeat")[0] == repeat
    assert len(run_episodes(agent, CART_POLE, 1, **Run("run").recipe.env_kwargs).played[0].actions) == calls


def test_its_run_of_a_users_subclass_of_the_wrapper_goes_on():
    class Mine(AEStateWrapper):
        def learn(self, *args, **kwargs):
            self.calls = getattr(self, "calls", 0) + 1
            return super().learn(*args, **kwargs)

    original = train("ae", out="run", total_timesteps=1000)
    Path("run/recipe.pkl").write_bytes(cloudpickle.dumps(dataclasses.replace(RECIPES["ae"], algorithm=Mine)))
    facts = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(facts | {"versions": {"pendulum-rl": "0.2.0"}}))
    assert same_weights(load_run("run"), original)
    train("ae", out="run", resume=True, total_timesteps=2000)
    assert (load_run("run").num_timesteps, load_run("run").calls) == (2000, 1)
