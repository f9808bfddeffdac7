import os
import shutil
import subprocess
import sys

from tests.helpers import CART_POLE, ROOT, run_python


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


def test_a_damaged_cache_or_a_full_disk_costs_only_a_compilation(tmp_path):
    (tmp_path / "own.py").write_text(
        "from pendulum_envs.compiled import kernel\n@kernel\ndef seven(): return 7"
    )
    code = "from own import seven; print(seven(), len(seven.stats.cache_hits))"
    full_disk = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
    full_disk += "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); "
    assert run_python("-B", "-c", full_disk + code).split() == run_python("-c", code).split() == ["7", "0"]
    for pattern, content in (("*.nbi", b""), ("*.nbc", b"\x80garbage")):
        next(tmp_path.rglob(pattern)).write_bytes(content)
        assert [run_python("-c", code).split() for _ in range(2)] == [["7", "0"], ["7", "1"]]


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
