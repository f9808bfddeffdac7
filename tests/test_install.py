"""The package as users get it: built, installed outside the checkout, and with nowhere to write."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, run_python

pytestmark = pytest.mark.install


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_read_only_install_with_no_home(source, tmp_path):
    site = tmp_path / "site é"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, "clone"], check=True)
        run_python("-m", "pip", "wheel", "--no-deps", "./clone")
        package = next(tmp_path.glob("*.whl"))
    run_python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, package)
    assert {path.parent.name for path in site.glob("*/py.typed")} == {"agents", "pendulum_envs"}
    # Files where folders would go stop root too, which permissions would not.
    for blocked in [
        tmp_path / "home",
        *(path.with_name("__pycache__") for path in site.rglob("__init__.py")),
    ]:
        blocked.touch()
    before = set(site.rglob("*"))
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "PYTHONPATH": str(site)}
    where = subprocess.check_output(
        [sys.executable, "-c", "import agents; print(agents.__file__)"], env=env, text=True
    )
    assert Path(where.strip()).is_relative_to(site)
    printed = subprocess.check_output([site / "bin" / "pendulum-rl", "demo"], env=env, text=True)
    assert printed.count(": solved") == 3
    assert set(site.rglob("*")) == before
