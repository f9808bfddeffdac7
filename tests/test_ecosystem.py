"""Each example trains through the real library, and must end well above doing nothing."""

import re

import pytest

from tests.helpers import CART_POLE, FURUTA, PENDUBOT, ROOT, TRIPLE, run_python

pytestmark = pytest.mark.ecosystem
EXAMPLES = ROOT / "examples" / "ecosystem"
# Doing nothing earns -1,000, -708, 0 and 0. On the last two, spinning for ever earns about 500.
LEARNED = {CART_POLE: -600, TRIPLE: -600, FURUTA: 650, PENDUBOT: 650}


@pytest.mark.parametrize(
    ("library", "envs"),
    [
        ("sb3", [CART_POLE, CART_POLE, TRIPLE]),
        ("sb3_contrib", [PENDUBOT]),
        ("torchrl", [CART_POLE]),
        ("tianshou", [TRIPLE]),
        ("skrl", [CART_POLE]),
        ("rllib", [CART_POLE]),
    ],
)
def test_training(library, envs):
    returns = re.findall(
        r"^\w+ return (\S+)", run_python(EXAMPLES / f"with_{library}.py", timeout=900), re.MULTILINE
    )
    assert all(float(score) > LEARNED[env] for score, env in zip(returns, envs, strict=True)), returns


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        ("ngnet", CART_POLE),
        ("ae", CART_POLE),
        ("ppo", CART_POLE),
        ("fast-ppo", FURUTA),
    ],
)
def test_the_zoo_trains_and_enjoys(algorithm, env):
    script = EXAMPLES / "with_rl_zoo.py"
    which = ["--algo", algorithm, "--env", env, "--seed", "0"]
    config = EXAMPLES / "rl_zoo" / f"{algorithm}.yml"
    run_python(script, "train", *which, "--conf-file", config, "--eval-freq", "50000", timeout=900)
    printed = run_python(script, "enjoy", *which, "--folder", "logs", "--no-render", "-n", "1001")
    assert float(re.search(r"Mean reward: (\S+)", printed)[1]) > LEARNED[env]
