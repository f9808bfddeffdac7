import os
import shutil
import subprocess
import sys

import gymnasium as gym
from helpers import CART_POLE, ROOT, run_python


def test_a_change_in_a_called_kernel_in_another_file_is_not_served_stale(tmp_path):
    package, header = tmp_path / "package", "from pendulum_envs.compiled import kernel\n"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        f"{header}from package.inner import inner\n@kernel\ndef outer(): return inner()"
    )
    printed = []
    for value in (1, 1, 22):
        (package / "inner.py").write_text(f"{header}@kernel\ndef inner(): return {value}")
        code = "from package.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        printed.append(run_python("-c", code).split())
    assert printed == [["1", "0"], ["1", "1"], ["22", "0"]]


def test_it_runs_with_nowhere_to_write_a_cache(tmp_path):
    shutil.copytree(ROOT / "pendulum_envs", "pendulum_envs", ignore=shutil.ignore_patterns("__pycache__"))
    # Files where the cache folders would go stop root too, which permissions would not.
    for blocked in (tmp_path / "pendulum_envs/engine/__pycache__", tmp_path / "home"):
        blocked.touch()
    code = f"""
import gymnasium as gym, pendulum_envs
from pendulum_envs.engine.kernels import step_one
env = gym.make({CART_POLE!r}); env.reset(); print(env.step([1.0])[4]["step"], step_one.stats.cache_path)"""
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["1", "None"], done.stderr


def test_envs_that_differ_only_in_constants_share_machine_code():
    plans = [gym.make(CART_POLE, pole_mass=mass).unwrapped.simulator.plan for mass in (0.23, 0.37)]
    assert plans[0]["substep_code"] == plans[1]["substep_code"]
    assert plans[0]["substep_constants"] != plans[1]["substep_constants"]
