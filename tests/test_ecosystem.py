"""Each example trains through the real library, and must end well above doing nothing."""

import re

import pytest
from helpers import ROOT, run_python

pytestmark = pytest.mark.ecosystem
EXAMPLES = ROOT / "examples" / "ecosystem"
LEARNED = -600  # on the cart-pole doing nothing earns -1,000, and on the triple pendulum -708


@pytest.mark.parametrize(
    ("library", "agents"),
    [("sb3", 3), ("sb3_contrib", 1), ("torchrl", 1), ("tianshou", 1), ("skrl", 1), ("rllib", 1)],
)
def test_training(library, agents):
    returns = re.findall(
        r"^\w+ return (\S+)", run_python(EXAMPLES / f"with_{library}.py", timeout=900), re.MULTILINE
    )
    assert len(returns) == agents and min(map(float, returns)) > LEARNED, returns


@pytest.mark.parametrize("algorithm", ["ngnet", "ae", "ppo"])
def test_the_zoo_trains_and_enjoys(algorithm):
    script, which = (
        EXAMPLES / "with_rl_zoo.py",
        ["--algo", algorithm, "--env", "CartPoleSwingUp-v0", "--seed", "0"],
    )
    config = EXAMPLES / "rl_zoo" / f"{algorithm}.yml"
    run_python(script, "train", *which, "--conf-file", config, "--eval-freq", "100000", timeout=900)
    printed = run_python(script, "enjoy", *which, "--folder", "logs", "--no-render", "-n", "1001")
    assert float(re.search(r"Mean reward: (\S+)", printed)[1]) > LEARNED
