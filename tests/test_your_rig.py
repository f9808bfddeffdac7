"""The C on docs/your-rig.md controls that page's rig, and its benchmark keeps the plant hidden."""

import ctypes
import importlib
import re
import subprocess

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT

PAGE = (ROOT / "docs" / "your-rig.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_c_swings_up_the_rig_from_its_encoders(tmp_path):
    page = {}
    for block in blocks("python"):
        if "evaluate" not in block:
            exec(block, page)
    (tmp_path / "control.c").write_text(*blocks("c"))
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -shared -fPIC"
    subprocess.run(["cc", *flags.split(), "control.c", "policy.c", "-lm", "-o", "control.so"], check=True)
    control = ctypes.CDLL(str(tmp_path / "control.so")).control
    control.argtypes, control.restype = [ctypes.c_float] * 2, ctypes.c_float

    rig, states = page["rig"], []
    observation, _ = rig.reset(seed=0)
    for _ in range(1000):
        force = control(observation[0], observation[2] % (2 * np.pi))  # as an encoder may count
        observation = rig.step([force / rig.unwrapped.max_force])[0]
        states.append(rig.unwrapped.state)
    x, _, theta, _ = np.transpose(states)
    assert np.cos(theta[0]) < -0.9 and np.cos(theta[-300:]).min() > 0.95
    assert np.abs(x).max() < rig.unwrapped.track_limit


def test_the_benchmark_allows_three_episodes_and_shows_only_observations(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    rig = importlib.import_module("hidden_rig").HiddenRig(gym.make("CartPoleSwingUp-v0", duration=1))
    for seed in range(3):
        assert np.shape(rig.reset(seed)) == np.shape(rig.step([0.0])) == (1, 4)
        with pytest.raises(RuntimeError, match="episode is over"):
            rig.step([0.0])
    with pytest.raises(RuntimeError, match="only 3 episodes"):
        rig.reset(3)
