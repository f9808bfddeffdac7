import contextlib
import dataclasses
import functools
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch as th
from sb3_contrib import ARS
from stable_baselines3.common.buffers import ReplayBuffer

from agents import RECIPES, Recipe, TopEpisodesReplayBuffer
from agents.studies import STUDIES, Study, grid
from agents.studies.executors import Cluster, Cores
from agents.studies.jobs import Job
from agents.studies.records import Record
from agents.studies.runner import run_variants
from tests.helpers import COMMAND, ROOT, assert_same, wait_for

OVERLAYS = ["against-steps", "against-seconds", "against-episodes"]
SHORT = RECIPES["ngnet"].replace(total_timesteps=60_000)
ARGUMENTS = ["study", "ngnet", "--set", "total_timesteps=60000", "--grid", "noise=1,2", "--seeds", "4"]


def outcome(record):
    return (
        record.episodes.to_dict("list"),
        record.evaluations.drop(columns="seconds").to_dict("list"),
        record.arrays,
    )


def assert_equal_to_unbroken_runs(folder):
    jobs = [Job(recipe, seed) for recipe in grid(SHORT, {"noise": [1, 2]}).values() for seed in range(4)]
    assert {path.name for path in Path(folder).glob("*.npz")} == {job.file_name for job in jobs}
    for job in jobs:
        assert_same(outcome(Record.load(Path(folder, job.file_name))), outcome(job()))


def finished():
    return {path: path.stat().st_mtime_ns for path in Path("results/records").glob("*.npz")}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_study_leaves_no_process_and_carries_on_where_it_was():
    with subprocess.Popen([*COMMAND, *ARGUMENTS, "--workers", "1"], start_new_session=True) as process:
        try:
            wait_for(lambda: len(finished()) >= 2)
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            assert children
            wait_for(lambda: not any(map(is_alive, children)), 8)  # sooner than an idle worker would leave
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    before = finished()
    assert len(before) < 8
    subprocess.run([*COMMAND, *ARGUMENTS], check=True, timeout=200)
    assert before.items() <= finished().items()
    assert_equal_to_unbroken_runs("results/records")
    assert len(pd.read_csv(next(Path("results").glob("study-ngnet-*/runs.csv")))) == 8


@pytest.fixture
def start():
    """Starts processes, and kills them when the test ends."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, folder=".", env=None):
            Path(folder).mkdir(exist_ok=True)
            process = stack.enter_context(subprocess.Popen(arguments, cwd=folder, env=env))
            stack.callback(process.kill)
            return process

        yield start


DASK = [sys.executable, "-m", "dask"]
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def scheduler(start):
    process = start(*DASK, "scheduler", *LOCAL, "--port", "0", "--scheduler-file", "scheduler.json")
    wait_for(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}"))
    return process, json.loads(Path("scheduler.json").read_text())["address"]


def test_dask_gives_the_local_results_though_a_worker_is_killed(tmp_path, start, scheduler):
    _, address = scheduler
    workers = [
        start(*DASK, "worker", address, *LOCAL, "--no-nanny", "--nthreads", "1", folder=name) for name in "ab"
    ]
    study = start(*COMMAND, *ARGUMENTS, "--scheduler", address)
    wait_for(finished)
    workers[0].kill()
    assert len(finished()) < 8
    assert study.wait(200) == 0
    assert not [*tmp_path.glob("[ab]/**/*.npz")]  # the workers wrote nothing: no disk is shared
    assert_equal_to_unbroken_runs("results/records")


def test_a_cluster_with_other_libraries_other_code_and_a_scheduler_that_dies(start, scheduler, monkeypatch):
    def wrapper(env):
        import shaping  # noqa: F401

        return env

    def kill_the_scheduler(env):
        os.kill(scheduler_pid, signal.SIGKILL)
        time.sleep(60)

    scheduler_pid, address = scheduler[0].pid, scheduler[1]
    for folder in ("here", "there/pandas-99.dist-info"):
        Path(folder).mkdir(parents=True)
    Path("there/pandas-99.dist-info/METADATA").write_text("Name: pandas\nVersion: 99\n")
    Path("there/shaping.py").write_text("import pandas\npandas.DataFrame.__module__ = 'newer_pandas'")
    monkeypatch.syspath_prepend("here")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path("there").resolve()), str(ROOT)])}
    start(*DASK, "worker", address, *LOCAL, "--nthreads", "1", env=env)
    variants = {"a": SHORT.replace(total_timesteps=1000, training_wrapper=wrapper)}
    (record,) = run_variants(variants, [0], "results/records", scheduler=address).records["a"]
    assert record.versions["pandas"] == "99" and not Cores(1).has_current(record)

    before, variants["b"] = finished(), SHORT.replace(training_wrapper=kill_the_scheduler)
    Path("here/shaping.py").write_text("edited = True")
    with contextlib.closing(Cluster(address)) as cluster:
        assert cluster.other_code(record) == ["shaping"]
    Path("here/shaping.py").unlink()
    report = Study("cut", variants, [0]).run(scheduler=address)
    assert finished() == before and list(report.results.failures) == [("b", 0)]
    assert "scheduler was lost" in report.text and "| a |" in (report.folder / "report.md").read_text()


def test_other_settings_are_never_mistaken_for_a_record():
    def scaled(factor):
        return lambda left: factor * left

    def own_class(attribute, instance):
        class Schedule:
            scale = attribute

            def rate(self, left):
                return self.scale * self.own * left

        schedule = Schedule()
        schedule.own = instance
        return schedule.rate

    codes = ["lambda left, *, k=1: k", "lambda left, *, k=2: k", "lambda left: (lambda: K)()"]
    typed = [eval(code, {"K": 1, "__name__": "mine"}) for code in codes] + [
        eval(codes[2], {"K": 2, "__name__": "mine"})
    ]
    recipes = [
        *(
            SHORT.replace(learning_rate=rate)
            for rate in (*typed, own_class(1, 1), own_class(2, 1), own_class(1, 2))
        ),
        SHORT,
        SHORT.replace(total_timesteps=61_000),
        SHORT.replace(gamma=0.9),
        SHORT.replace(**{"env_kwargs.pole_mass": 0.2}),
        *(
            SHORT.replace(learning_rate=rate)
            for rate in (lambda left: left, lambda left: 2 * left, scaled(1), scaled(2))
        ),
        *(SHORT.replace(learning_rate=functools.partial(th.dot, th.tensor([rate]))) for rate in (1.0, 2.0)),
        *(SHORT.replace(input_ranges=np.full((4, 2), [-1, 1 + change])) for change in (0, 1e-12)),
    ]
    assert len({Job(recipe, seed).file_name for recipe in recipes for seed in (0, 1)}) == 2 * len(recipes)
    same = SHORT.replace(gamma=SHORT.defaults()["gamma"], description="other words")
    assert Job(same, 0).file_name == Job(SHORT, 0).file_name


def test_runs_that_fail_diverge_or_crash_are_reported_and_stop_nothing():
    tiny = SHORT.replace(total_timesteps=20_000)
    variants = {
        "crashes": tiny.replace(training_wrapper=lambda _: os._exit(1)),
        "=1+1|$\\x$": tiny,
        "diverges": tiny.replace(critic_learning_rate=500),
        "fails": tiny.replace(gamma=7),
        "unsendable": tiny.replace(learning_rate=threading.Lock().acquire),
    }
    report = Study("mixed", variants, [0]).run(workers=1)
    assert set(report.results.failures) == {("fails", 0), ("crashes", 0), ("unsendable", 0)}
    assert "gamma" in report.text
    assert "critic_learning_rate" in report.text and "| =1+1\\|$\\\\x$ |" in report.text
    table = pd.read_csv(report.folder / "runs.csv")
    assert list(table["variant"]) == ["'=1+1|$\\x$", "diverges"]
    assert list(table["final greedy return"] == -math.inf) == [False, True]


def test_a_grid_over_the_buffers_class():
    variants = grid(
        "dqn", {"replay_buffer_class": [TopEpisodesReplayBuffer, "ReplayBuffer"], "buffer_size": [80]}
    )
    assert [type(recipe.build().replay_buffer) for recipe in variants.values()] == [
        TopEpisodesReplayBuffer,
        ReplayBuffer,
    ]


def test_a_damaged_record_says_so():
    Path(Job(SHORT, 0).file_name).write_bytes(b"PK")
    with pytest.raises(ValueError, match="damaged"):
        run_variants({"a": SHORT}, [0], ".")


@pytest.mark.parametrize(
    ("name", "steps", "figures"),
    [
        ("paper1", 3000, ["figure4", "networks"]),
        ("paper2-learning", 30_000, ["figures3to5", "figure6"]),
        ("paper2-buffers", 30_000, ["figure7"]),
        ("defaults", 2400, []),
    ],
)
def test_a_study_far_too_short_writes_its_figures_and_does_not_claim_success(name, steps, figures):
    study = STUDIES[name].shortened()
    variants = {label: recipe.replace(total_timesteps=steps) for label, recipe in study.variants.items()}
    report = dataclasses.replace(study, variants=variants).run(workers=1)
    assert {path.stem for path in report.folder.glob("*.png")} == {"curves", *OVERLAYS, *figures}
    assert "| not " in report.text and not report.results.failures


def test_a_report_says_what_could_not_be_measured_and_survives_an_open_table():
    search = Recipe("Pendulum-v1", ARS, {"policy": "LinearPolicy", "n_delta": 1}, 400)
    study = Study("odd", {"no goal": search, "short": SHORT.replace(total_timesteps=10)}, [0, 1])
    report = study.run(workers=1)
    no_goal, short = (line for line in report.text.splitlines() if line.startswith(("| no goal", "| short")))
    assert no_goal.endswith("| no verdict | no verdict |") and "diverged" not in report.text
    assert short.startswith("| short | no episode ended |") and "0/2" in short and "95%" not in report.text
    assert [len(run.episodes) for run in report.results.records["no goal"]] == [2, 2]
    table = pd.read_csv(report.folder / "runs.csv")
    assert list(table["solved at the end"].isna()) == [True, True, False, False]
    for name in ("runs.csv", "report.md"):
        (report.folder / name).unlink()
    (report.folder / "runs.csv").mkdir()  # which nothing can replace
    assert study.run().text == (report.folder / "report.md").read_text() == report.text
