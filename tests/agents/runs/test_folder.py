import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch as th
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import RECIPES, Recipe, load_run, make_agent
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from tests.agents.helpers import command
from tests.helpers import ROOT, assert_same, same_weights


def test_the_first_releases_run_loads():
    folder = ROOT / "tests/stored/v1"
    agent, expected = load_run(folder / "run"), json.loads((folder / "expected.json").read_text())
    values = agent.q_net(th.full((1, 12), 0.5, device=agent.device)).tolist()
    np.testing.assert_allclose(values, expected["q_values"], rtol=1e-5)
    assert type(agent) is DQN and agent.replay_buffer.episode_returns == expected["buffer"]


def test_the_best_of_a_run_with_a_buffer_goes_on_learning():
    assert command("train", "dqn", "--steps", 2400, "--set", "learning_starts=0", "--out", "run") == 0
    agent = load_run("run", best=True)
    assert len(agent.replay_buffer.episode_returns) == 8
    assert not same_weights(agent.learn(128, reset_num_timesteps=False), load_run("run", best=True))


@pytest.mark.parametrize(("name", "steps"), [("ngnet", 2000), ("dqn", 600), ("cart-pole", 2048)])
def test_each_runs_evaluations_reach_a_tensorboard_folder_of_its_own(name, steps):
    small = {"dqn": ["n_envs=1"], "cart-pole": ["n_envs=64", "evaluate_every=100"]}.get(name, [])
    settings = {"evaluate_every": 1, "tensorboard_log": "logs"} | dict(item.split("=") for item in small)
    arguments = ["train", name, *(f"--set={key}={value}" for key, value in settings.items())]
    for out, more in (("a", [steps]), ("b", [steps]), ("a", [2 * steps, "--resume"])):
        assert command(*arguments, "--out", out, "--steps", *more) == 0
    assert RECIPES[name].algorithm is type(load_run("a"))
    for out, board in zip("ab", sorted(Path("logs").iterdir()), strict=True):
        table, events = pd.read_csv(f"{out}/evaluations.csv"), EventAccumulator(str(board)).Reload()
        for tag, column in (("eval/mean_reward", "return"), ("eval/success_rate", "solved_share")):
            assert [event.step for event in events.Scalars(tag)] == list(table["timesteps"])
            assert [event.value for event in events.Scalars(tag)] == pytest.approx(list(table[column]))


def stop_at(steps):
    return ConvertCallback(lambda locals_, _: locals_["self"].num_timesteps < steps)


def test_resuming_restores_the_optimiser_buffer_and_schedules_and_trims_the_log():
    run = Run.create("run", "dqn", RECIPES["dqn"].replace(total_timesteps=9600), 0)
    stopped = run.recipe.build(0).learn(9600, [RunLog(run), stop_at(5000)])
    with Path("run/episodes.csv").open("a") as log:
        log.write("17,7200,1.0,300\n")  # as if it was killed between the log and the model
    resumed = run.resume(log := RunLog(run))
    assert same_weights(stopped, resumed) and len(log.episodes) == 16
    assert resumed.replay_buffer.episode_returns == stopped.replay_buffer.episode_returns != []
    assert_same(*(agent.policy.optimizer.state_dict()["state"] for agent in (stopped, resumed)))
    resumed.learn(4600, stop_at(5016), reset_num_timesteps=False)
    assert resumed._current_progress_remaining == pytest.approx(1 - 5008 / 9600)
    assert command("train", "dqn", "--out", "run", "--resume") == 0
    episodes = pd.read_csv("run/episodes.csv")
    assert list(episodes["episode"]) == list(range(1, 25)) and set(episodes["length"]) == {300}


def test_resuming_restores_the_normalisation_and_draws_new_starts():
    recipe = Recipe(
        "CartPoleSwingUp-v0", PPO, {"policy": "MlpPolicy", "n_steps": 64}, 64, training_wrapper=VecNormalize
    )
    run = Run.create("run", "mine", recipe, 0)
    stopped, resumed = recipe.build(0).learn(64, RunLog(run)), Run("run").resume(RunLog(run))
    assert_same(*(agent.get_vec_normalize_env().obs_rms.mean for agent in (stopped, resumed)))
    assert not np.array_equal(resumed.env.venv.reset(), recipe.build(0).env.venv.reset())


def test_a_wrong_model_in_a_run_says_what_is_wrong():
    assert command("train", "dqn", "--steps", 8, "--out", "run") == 0
    model = Path("run/model.zip")
    model.write_bytes(model.read_bytes()[:5000])
    assert "damaged" in command("evaluate", "run")
    for other in (make_agent("ngnet"), PPO("MlpPolicy", "TriplePendulum-v0")):
        other.save(model)
        assert "another algorithm" in command("evaluate", "run")
    make_agent("dqn", **{"env_kwargs.discrete_actions": 3}).save(model)
    assert "another env" in command("evaluate", "run")


def test_a_best_model_newer_than_the_checkpoint_survives_a_resume():
    assert command("train", "ngnet", "--steps", 1000, "--out", "run") == 0
    Run("run").save_best(best := make_agent("ngnet", 1).learn(2000), -100.0)
    assert command("train", "ngnet", "--steps", 3000, "--out", "run", "--resume") == 0
    assert same_weights(Run("run").load_agent(best=True), best)
