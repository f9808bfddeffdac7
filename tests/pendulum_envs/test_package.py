"""Importing the package, and registering its ids."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import (
    ROOT,
    TRIPLE,
    run_python,
)


def test_importing_loads_nothing_heavy_and_the_module_form_needs_no_import():
    heavy = "{'torch', 'stable_baselines3', 'numba', 'pygame', 'agents'} & set(sys.modules)"
    assert run_python("-c", f"import sys, pendulum_envs; print({heavy})").strip() == "set()"
    code = f"import sys, gymnasium as g; g.make('pendulum_envs:{TRIPLE}').reset(); print({heavy})"
    assert run_python("-c", code).strip() == "{'numba'}"


@pytest.mark.parametrize("case", json.loads((ROOT / "tests/released_trajectories.json").read_text()))
def test_the_released_ids_give_the_released_trajectories(case):
    """The second episode of a seed, as release 0.1.0 played it. Other CPUs may round otherwise."""
    env = gym.make(case["id"], **case["options"])
    env.reset(seed=3)
    total, _ = 0.0, env.reset()
    for step in range(60):
        shape = env.action_space.shape
        observation, reward, *_ = env.step(np.full(shape, math.sin(step / 3)) if shape else step // 7 % 2)
        total += reward
    np.testing.assert_allclose([*env.unwrapped.state, total], case["state and return"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(observation, case["observation"], rtol=0, atol=1e-5)
