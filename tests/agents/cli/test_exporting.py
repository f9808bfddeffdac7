"""`pendulum-rl export`."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from agents import RECIPES, evaluate, make_agent
from agents.cli.commands import app
from agents.runs.folder import Run
from tests.agents.export.helpers import compiled
from tests.helpers import CART_POLE


def test_the_command_writes_a_c_file_that_solves_its_env(monkeypatch):
    def command(*arguments):
        return CliRunner().invoke(app, ["export", "run", *arguments], catch_exceptions=False).output

    run, agent = Run.create("run", "ngnet", RECIPES["ngnet"], 0), make_agent("ngnet", 0).learn(300_000)
    run.save_checkpoint(agent, {})
    output = command("--output", "out/policy.c")
    assert output.startswith("wrote out/policy.c")
    assert "every 0.01 s" in output and "theta [rad]" in output and "An action of 1 is 10 N" in output
    act = compiled("out/policy.c")
    assert evaluate(act, CART_POLE).solved
    after_many_turns = np.float32([0.1, 0, 200 * np.pi + 0.02, 0])
    assert act(after_many_turns) == pytest.approx(
        agent.predict(after_many_turns, deterministic=True)[0], abs=1e-5
    )
    assert np.isnan(act([0, np.nan, 0, 0]))
    names = subprocess.check_output(["nm", "-D", "--undefined-only", "out/policy.so"], text=True)
    assert set(re.findall(r" U (\w+)", names)) <= {"expf", "roundf", "memset", "memcpy", "__stack_chk_fail"}
    with pytest.raises(FileExistsError, match="--overwrite"):
        command("-o", "out/policy.c")
    with pytest.raises(FileNotFoundError, match="best_model"):
        command("-o", "out/policy.c", "--overwrite", "--best")
    Path("out/policy.c").write_text("old")
    command("-o", "out/policy.c", "--overwrite")
    assert "void policy(" in Path("out/policy.c").read_text()
    monkeypatch.setenv("HOME", str(Path("out").absolute()))
    with pytest.raises(FileExistsError, match="--overwrite"):
        command("-o", "~/policy.c")
    with pytest.raises(ValueError, match="VecNormalize is not harmless"):
        command("-o", "other.c", "--harmless", "VecNormalize")
    assert "every 0.5 s" in command("-o", "other.c", "--name", "other", "--period", "0.5")
    assert "void other(" in Path("other.c").read_text()
