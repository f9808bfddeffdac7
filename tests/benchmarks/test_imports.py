"""The scripts that need other libraries, or hours, cannot run here. What they take from us must exist."""

import ast
import importlib

import pytest

from tests.helpers import ROOT

SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("examples/ecosystem/*.py")])
OUR_MODULES = ("agents", "pendulum_envs", "racing", "tables", "timing")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_names_that_a_script_imports_from_us_exist(script):
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in OUR_MODULES:
            module = importlib.import_module(node.module)
            assert [alias.name for alias in node.names if not hasattr(module, alias.name)] == []
