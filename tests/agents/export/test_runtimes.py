"""Any compiler that works checks the file, and none that fails stands in its way."""

import shutil
from pathlib import Path

import pytest
from gymnasium import spaces
from stable_baselines3 import A2C

from agents import export_policy
from agents.export import operators, runtimes
from tests.agents.export.helpers import assert_refused, needs_avr_gcc, small, vectors


def script(path, text):
    path = Path(path).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("path", "command"),
    [
        (r"C:\tools\gcc.exe", "{} -g"),
        (r"C:\Program Files\gcc.exe", "{}"),
        (r"C:\Program Files\gcc.exe", '"{}" -g'),
    ],
)
def test_cc_may_have_backslashes_spaces_and_flags(monkeypatch, path, command):
    program = script(path, 'exec cc "$@"')
    monkeypatch.setenv("CC", command.format(program))
    assert runtimes.find_compiler() == [program, *command.split()[1:]]


@pytest.mark.parametrize(
    "command", ["no-such-cc", "false", "true", '"open', pytest.param("avr-gcc", marks=needs_avr_gcc)]
)
def test_the_systems_compiler_stands_in_for_a_cc_that_fails(monkeypatch, caplog, command):
    monkeypatch.setenv("CC", command)
    assert runtimes.find_compiler() == [shutil.which("cc")]
    assert f"{command} cannot check" in caplog.text


def test_the_same_file_is_written_without_a_compiler_that_works(monkeypatch, caplog, convert_once):
    agent = small(A2C, vectors(spaces.Discrete(3)))
    monkeypatch.delenv("CC", raising=False)
    checked = export_policy(agent, "p.c")
    for folder in ("", Path(script("bin/cc", "exit 1")).parent):
        caplog.clear()
        monkeypatch.setenv("PATH", str(folder))
        unchecked = export_policy(agent, "q.c")
        assert "no C compiler" in caplog.text
        assert unchecked.checked_with == "onnxruntime" != checked.checked_with
        assert unchecked.path.read_text() == checked.path.read_text()


def test_a_file_that_a_working_compiler_rejects_is_not_written(monkeypatch):
    monkeypatch.setitem(operators.FORMULAS, "Tanh", ("({0} +)",))
    assert_refused(small(A2C, vectors()), "failed on the C file")
