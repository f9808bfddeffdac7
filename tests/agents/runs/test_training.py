import errno
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from sb3_contrib import ARS

from agents import RECIPES, Recipe, load_run, make_agent, train
from agents.runs import history
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from agents.runs.training import train_run
from tests.agents.helpers import command
from tests.helpers import CART_POLE, COMMAND, same_weights, wait_for


def test_a_run_is_replaced_only_when_asked_and_never_by_a_mistake():
    assert command("train", "ngnet", "--steps", 2000) == 0
    model = Path("runs/ngnet-0/model.zip")
    before = model.read_bytes()
    assert "--overwrite" in command("train", "ngnet")
    assert "gamma" in command("train", "ngnet", "--overwrite", "--set", "gamma=7")
    assert "only --steps" in command("train", "ngnet", "--resume", "--set", "gamma=0.5")
    assert "only --steps" in command("train", "ae", "--resume", "--out", model.parent)
    assert model.read_bytes() == before
    assert command("train", "ngnet", "--overwrite", "--steps", 1000) == 0
    assert Run(model.parent).load_agent().num_timesteps == 1000


def test_a_users_own_recipe_file_is_not_needed_again():
    Path("mine.py").write_text(
        "from agents import RECIPES\nMINE = RECIPES['ngnet'].replace(learning_rate=lambda left: left)"
    )
    assert command("train", "mine.py:MINE", "--steps", 1000) == 0
    Path("mine.py").unlink()
    assert command("train", "mine.py:MINE", "--steps", 3000, "--resume") == 0
    assert len(pd.read_csv("runs/MINE-0/episodes.csv")) == 3


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_training_keeps_others_out_and_survives_ctrl_c_or_a_kill_in_the_middle_of_saving(how, status):
    arguments = ["train", "ngnet", "--steps", str(10**9), "--checkpoint-seconds", "0", "--out", "run"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: Path("run/model.zip").exists() and any(Path("run").glob(".*.partial")))
            for flags in ([], ["--resume"], ["--overwrite"]):
                assert "another training" in command(*arguments, *flags)
        finally:
            process.send_signal(how)
        assert process.wait(60) == status
    steps = Run("run").load_agent().num_timesteps
    assert steps >= 1000
    assert command("train", "ngnet", "--out", "run", "--resume", "--steps", steps + 2000) == 0
    assert list(pd.read_csv("run/episodes.csv")["timesteps"]) == list(range(1000, steps + 2001, 1000))


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0

    def full_for_models(descriptor):
        if os.fstat(descriptor).st_size > 20_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full_for_models)
    assert "No space" in command("train", "ngnet", "--steps", 4000, "--out", "run", "--resume")
    assert Run("run").load_agent().num_timesteps == 2000 and not any(Path("run").glob(".*"))


def test_a_users_own_task_can_be_resumed_scored_and_studied_in_new_processes():
    Path("code").mkdir()
    Path("code/plant.py").write_text("from pendulum_envs.tasks.cart_pole import CartPoleSwingUp as Plant")
    Path("code/own.py").write_text(
        "import agents, pendulum_envs; pendulum_envs.register_task('Own-v0', 'plant:Plant', 200)\n"
        "OWN = agents.RECIPES['ngnet'].replace(env_id='Own-v0', total_timesteps=400)"
    )
    assert command("train", "code/own.py:OWN") == 0
    assert command("study", "code/own.py:OWN", "--seeds", 1) == 0
    subprocess.run([*COMMAND, "train", "code/own.py:OWN", "--resume", "--steps", "800"], check=True)
    assert len(pd.read_csv("runs/OWN-0/episodes.csv")) == 4


def test_a_diverged_run_leaves_its_log_and_a_strangers_file_is_left_alone():
    assert "diverged" in command("train", "ngnet", "--set", "critic_learning_rate=50", "--out", "run")
    assert len(pd.read_csv("run/episodes.csv")) > 0
    Path("run.json").write_text("mine")
    assert "--overwrite" in command("train", "ngnet", "--out", ".")
    assert Path("run.json").read_text() == "mine"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_run_that_fails_after_it_has_started_costs_nothing():
    too_long = ["train", "cart-double-imitation", "--set", "plan_seconds=300", "--out", "run"]
    assert "seconds" in command(*too_long)
    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0  # with no --overwrite
    before = contents("run")
    assert "seconds" in command(*too_long, "--overwrite")
    assert "diverged" in command(
        "train", "ngnet", "--set", "critic_learning_rate=50", "--out", "run", "--overwrite"
    )
    assert contents("run") == before


@pytest.mark.parametrize("file", ["run.json", "recipe.pkl", "best_model.zip", "model.zip"])
def test_a_kill_while_one_run_replaces_another_never_mixes_them(file, monkeypatch):
    def killed_at_the_file(source, target):
        if target == Path("run", file):
            raise KeyboardInterrupt
        os.replace(source, target)  # noqa: PTH105

    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed_at_the_file)
        assert command("train", "ngnet", "--steps", 1000, "--seed", 1, "--out", "run", "--overwrite") != 0
    run = Run("run")
    assert (run.seed, run.recipe.total_timesteps) == (1, 1000)
    assert [run.load_agent(best).num_timesteps for best in (False, True)] == [1000, 1000]
    assert run.resume(log := RunLog(run)) and len(log.episodes) == 1


@pytest.mark.parametrize("how", ["--resume", "--overwrite"])
def test_files_that_are_open_elsewhere_cost_neither_the_checkpoint_nor_a_row(how, monkeypatch, caplog):
    def as_on_windows(action):
        def act(*paths, **options):
            if paths[-1].suffix in (".csv", ".png"):
                raise PermissionError(errno.EACCES, "in use by another process")
            return action(*paths, **options)

        return act

    arguments = ["train", "ngnet", "--out", "run"]
    assert command(*arguments, "--steps", 1000) == 0
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, as_on_windows(getattr(Path, name)))
        assert command(*arguments, "--steps", 3000, how) == 0
    assert Run("run").load_agent().num_timesteps == 3000 and "episodes.csv is out of date" in caplog.text
    assert command(*arguments, "--resume") == 0
    assert list(pd.read_csv("run/episodes.csv")["timesteps"]) == [1000, 2000, 3000]


def test_a_run_without_a_verdict_records_none_through_a_resume():
    arguments = ["train", "ngnet", "--set", "env_id=Pendulum-v1", "--out", "run"]
    assert command(*arguments, "--steps", 200) == command(*arguments, "--steps", 400, "--resume") == 0
    table = pd.read_csv("run/evaluations.csv")
    assert len(table) == 2 and table[["solved", "solved_share"]].isna().all(axis=None)


SEARCH = Recipe(
    CART_POLE, ARS, {"policy": "LinearPolicy", "n_delta": 2}, 160, env_kwargs={"max_episode_steps": 20}
)


def test_an_algorithm_that_tells_its_callbacks_nothing_is_logged_and_resumed():
    run = Run.create("run", "ars", SEARCH.replace(evaluate_every=3), 0)
    agent = run.recipe.build(0)
    train_run(agent, RunLog(run))
    episodes = pd.read_csv("run/episodes.csv")
    assert list(episodes["timesteps"]) == list(range(20, 161, 20))
    assert list(episodes["return"][-4:]) == [episode["r"] for episode in agent.ep_info_buffer]
    assert list(pd.read_csv("run/evaluations.csv")["episode"]) == [3, 6, 8]
    assert agent.weights.any() and run.resume(RunLog(run)).weights.equal(agent.weights)


def test_ctrl_c_stops_an_algorithm_that_ignores_its_callbacks():
    class Interrupted(RunLog):
        def on_evaluation(self, episodes):
            if not self.stop:
                signal.raise_signal(signal.SIGINT)

    run = Run.create("run", "ars", SEARCH.replace(evaluate_every=3), 0)
    assert train_run(run.recipe.build(0), Interrupted(run))
    assert run.load_agent().num_timesteps == 61


def test_python_and_the_command_train_the_same_agent_with_or_without_a_folder(monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    plain = train(CART_POLE, 2, total_timesteps=3000, gamma=0.98)
    assert not any(Path().iterdir())
    in_a_folder = train(CART_POLE, 2, "~/run", total_timesteps=3000, gamma=0.98)
    assert command("train", CART_POLE, "--seed", 2, "--steps", 3000, "--set", "gamma=0.98") == 0
    for agent in (in_a_folder, load_run("~/run"), load_run(f"runs/{CART_POLE}-2")):
        assert same_weights(agent, plain)
    assert same_weights(plain, make_agent("ngnet", 2, gamma=0.98).learn(3000))
    assert contents("home/run").keys() == {
        Path("home/run", path.name) for path in Path(f"runs/{CART_POLE}-2").iterdir()
    }


def test_the_command_builds_once_and_scores_once(monkeypatch):
    calls = []

    def counted(name, function):
        return lambda *args, **kwargs: calls.append(name) or function(*args, **kwargs)

    monkeypatch.setattr(Recipe, "make_env", counted("env", Recipe.make_env))
    monkeypatch.setattr(history, "run_episodes", counted("score", history.run_episodes))
    assert command("train", "ngnet", "--steps", 100) == 0
    assert calls == ["env", "score"]


def test_until_solved_stops_early_also_in_another_thread():
    with ThreadPoolExecutor() as pool:
        agent = pool.submit(train, "ngnet", out="run", until_solved=True).result()
    verdicts = list(pd.read_csv("run/evaluations.csv")["solved"])
    assert verdicts[-1] and not any(verdicts[:-1]) and agent.num_timesteps < RECIPES["ngnet"].total_timesteps


def test_ctrl_c_after_a_mistaken_overwrite_keeps_both_runs(monkeypatch, capsys):
    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0
    old = contents("run")
    again = ["train", "ngnet", "--steps", 4000, "--set", "evaluate_every=1", "--out", "run", "--overwrite"]
    with monkeypatch.context() as patch:
        patch.setattr(RunLog, "on_evaluation", lambda log, _: log.stop or signal.raise_signal(signal.SIGINT))
        assert command(*again, "--checkpoint-seconds", 0) == command(*again, "--seed", 1) == 130
    assert "The run in run is as it was" in capsys.readouterr().out
    assert old.items() <= contents("run").items()
    assert "Add --overwrite" in command(*again[:-1], "--resume")
    assert "give the run's folder" in command("evaluate", "run/model.zip")
    assert command("train", "ngnet", "--steps", 3000, "--out", "run", "--resume") == 0
    assert (Run("run").seed, load_run("run").num_timesteps) == (0, 3000)
    assert command(*again, "--resume") == 0
    assert (Run("run").seed, list(pd.read_csv("run/episodes.csv")["timesteps"])[-1]) == (1, 4000)
    assert load_run("run/abandoned-1").num_timesteps == 1000 and not any(Path("run").glob("unfinished-*"))
    finished = contents("run")
    assert command(*again, "--resume") == 0  # nothing is left to replace it
    assert contents("run")[Path("run/model.zip")] == finished[Path("run/model.zip")]


def test_a_resume_reads_the_file_that_it_is_given():
    text = "from agents import RECIPES\nMINE = RECIPES['ngnet'].replace(learning_rate=lambda left: %s)"
    for name, rate in (("mine", "left"), ("same", "left"), ("other", "2 * left")):
        Path(f"{name}.py").write_text(text % rate)
    assert command("train", "mine.py:MINE", "--steps", 100, "--set", "gamma=0.9") == 0
    assert "learning_rate" in command("train", "other.py:MINE", "--steps", 200, "--resume")
    assert "no file" in command("train", "misspelt.py:MINE", "--steps", 200, "--resume")
    assert Run("runs/MINE-0").recipe.total_timesteps == 100
    assert command("train", "same.py:MINE", "--steps", 200, "--resume") == 0
    Path("mine.py").write_text(text % "3.0")
    assert "learning_rate" in command("train", "mine.py:MINE", "--steps", 300, "--resume")
    assert command("train", "MINE", "--steps", 300, "--resume") == 0
    assert (load_run("runs/MINE-0").num_timesteps, load_run("runs/MINE-0").gamma) == (300, 0.9)
