"""A record is used again if, and only if, the same code would make it."""

import os
import time
from pathlib import Path

import gymnasium as gym
import pytest

from agents import RECIPES
from agents.studies import provenance
from agents.studies.jobs import Job
from agents.studies.runner import run_variants
from pendulum_envs import register_task
from tests.helpers import ROOT, run_python

PLANT = """
from dataclasses import dataclass
from pendulum_envs.tasks.cart_pole import CartPoleSwingUp

@dataclass(frozen=True, kw_only=True)
class Plant(CartPoleSwingUp):
    max_force: float = 10.0

    def kinds(self):
        return {"one", "two", "three"} if self.max_force in {"a", "b", "c"} else FACTOR

FACTOR = 1
"""
OWN = RECIPES["ngnet"].replace(env_id="Mine-v0", total_timesteps=200)


@pytest.fixture(autouse=True)
def _own_modules_and_registrations(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    yield
    gym.registry.pop("Mine-v0", None)


def edit(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))


def test_a_record_follows_every_module_that_the_run_loaded(monkeypatch):
    def wrapper(env):
        import lazily  # noqa: F401

        return env

    def study():
        results = run_variants({"a": OWN.replace(training_wrapper=wrapper)}, [0], "records", workers=1)
        assert not results.failures
        return results.records["a"][0], results.files["a", 0]

    def is_current():
        return provenance.is_current(strong.versions, strong.sources)

    # As it is imported, the module registers something else under the same id.
    Path("my_plant.py").write_text(
        f"{PLANT}import pendulum_envs\npendulum_envs.register_task('Mine-v0', 'my_plant:Plant', 7)"
    )
    Path("lazily.py").write_text("import space.deep")
    Path("space").mkdir()
    Path("space/deep.py").write_text("CONSTANT = 1")
    register_task("Mine-v0", "my_plant:Plant", 100)
    strong, path = study()
    assert list(strong.episodes["length"]) == [100, 100]

    edit("my_plant.py", "10.0", "0.01")
    weak, other_path = study()
    assert other_path != path and list(weak.episodes["return"]) != list(strong.episodes["return"])
    edit("my_plant.py", "0.01", "10.0")
    Path("unused.py").write_text("")
    assert study()[1] == path and len(list(path.parent.iterdir())) == 2

    edit("space/deep.py", "1", "2")
    assert not is_current()
    edit("space/deep.py", "2", "1")
    assert is_current()
    for file in ("agents/ngnet/updates.py", "pendulum_envs/physics/integrator.py"):
        assert str(ROOT / file) in [file for file, _ in strong.sources.values()]
    for library in ("python", "numba", "llvmlite"):
        assert not provenance.is_current(strong.versions | {library: "0.1"}, strong.sources)
        assert library in strong.versions
    for hidden in ("lazily", "gymnasium", "agents"):
        Path(f"before-{hidden}").mkdir()
        Path(f"before-{hidden}/{hidden}.py").write_text("another = 1")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(f"before-{hidden}")
            assert not is_current()


def test_a_file_that_was_edited_after_the_worker_started_vouches_for_nothing():
    Path("late.py").write_text("")
    started = time.time() - 5
    __import__("late")
    assert not provenance.is_current({}, {"late": provenance.loaded_sources(started)["late"]})
    os.utime("late.py", (0, 0))
    assert provenance.is_current({}, {"late": provenance.loaded_sources(started + 1)["late"]})


def define_in_main(code, monkeypatch, file="<cell 1>"):
    namespace = {"__name__": "__main__"}
    exec(compile(code, file, "exec"), namespace)
    monkeypatch.setattr("__main__.Plant", namespace["Plant"], raising=False)
    return namespace["Plant"]


def test_a_task_in_a_notebook_is_known_by_its_code(monkeypatch):
    def name(code, file="<cell 1>", steps=100):
        define_in_main(code, monkeypatch, file)
        register_task("Mine-v0", "__main__:Plant", steps)
        return Job(OWN, 0).file_name

    edits = [("10.0", "0.01"), ("FACTOR = 1", "FACTOR = 2"), ('"two"', '"2"'), (" in ", " not in ")]
    names = [name(PLANT), name(PLANT, steps=50), *(name(PLANT.replace(*change)) for change in edits)]
    assert len(set(names)) == len(names)
    assert name(f"\n\n# the same, further down\n{PLANT}", "<cell 9>") == names[0]

    Path("script.py").write_text(
        f"{PLANT}import agents.studies.jobs, pendulum_envs\n"
        "pendulum_envs.register_task('Mine-v0', '__main__:Plant', 100)\n"
        "recipe = agents.RECIPES['ngnet'].replace(env_id='Mine-v0', gamma=lambda: Plant())\n"
        "print(*(agents.studies.jobs.Job(recipe, 0).file_name for _ in range(2)))"
    )
    printed = [run_python("script.py", env={"PYTHONHASHSEED": seed}) for seed in "12"]
    assert len(set(" ".join(printed).split())) == 1


def test_a_task_in_a_notebook_reaches_the_workers(monkeypatch):
    define_in_main(PLANT.replace("10.0", "0.01"), monkeypatch)
    register_task("Mine-v0", "__main__:Plant", 100)
    results = run_variants({"a": OWN}, [0], "records", workers=1)
    assert not results.failures
    here = Job(OWN, 0)()
    assert results.records["a"][0].episodes.equals(here.episodes)
