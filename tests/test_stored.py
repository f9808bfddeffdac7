"""Files written by each released format still open whole. Never rewrite the samples: add a folder."""

import json
import shutil

import numpy as np
import pytest
import torch as th
from helpers import CART_POLE, ROOT, same_weights

from agents import AEStateWrapper, NGnetActorCritic, PlanImitation, make_agent, make_vec_env
from agents.common.storage import FORMAT_VERSION
from agents.studies.records import Record
from agents.training.runs import Run, RunLog

pytestmark = pytest.mark.parametrize(
    "folder", [ROOT / f"tests/stored/v{n + 1}" for n in range(FORMAT_VERSION)]
)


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
