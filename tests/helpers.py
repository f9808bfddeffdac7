import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import pendulum_envs

ROOT = Path(__file__).resolve().parent.parent
IDS = list(pendulum_envs.TASKS)
CART_POLE, TRIPLE, COUPLED, CART_DOUBLE, CART_TRIPLE = IDS[:5]
QUADRUPLE, TRANSITIONS, ACROBOT, PENDUBOT, FURUTA = IDS[5:]
CHAINS = [COUPLED, CART_DOUBLE, CART_TRIPLE]
COMMAND = [sys.executable, "-m", "agents.cli"]


def run_python(*arguments, env=None, timeout=300):
    """A fresh interpreter that must succeed. Returns what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_same(left, right):
    """Equal to the bit, through dicts, sequences and object arrays."""
    if isinstance(left, dict):
        assert left.keys() == right.keys()
        for key in left:
            assert_same(left[key], right[key])
    elif isinstance(left, tuple | list) or getattr(left, "dtype", None) == np.dtype(object):
        for own, other in zip(left, right, strict=True):
            assert_same(own, other)
    else:
        np.testing.assert_array_equal(np.asarray(left), np.asarray(right), strict=True)


def play(env, steps, seed=0):
    env.action_space.seed(seed)
    return [env.step(env.action_space.sample()) for _ in range(steps)]


def same_weights(agent, other):
    own, others = agent.policy.state_dict(), other.policy.state_dict()
    return own.keys() == others.keys() and all(own[name].equal(others[name]) for name in own)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
