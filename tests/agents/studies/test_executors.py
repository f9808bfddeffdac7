import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from agents import RECIPES
from agents.studies import Study, grid
from agents.studies.executors import Cluster, Cores
from agents.studies.jobs import Job
from agents.studies.records import Record
from agents.studies.runner import run_variants
from tests.helpers import COMMAND, ROOT, assert_same, wait_for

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
