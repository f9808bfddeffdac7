"""What docs/guide/your-rig.md promises beyond its printed lines, and the fairness of its benchmark."""

import ctypes
import importlib
import re
import subprocess

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import ROOT

PAGE = (ROOT / "docs" / "guide" / "your-rig.md").read_text("utf-8")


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


def test_a_window_that_starts_as_the_cart_reverses_does_not_bias_the_fit():
    """These logs have one, in which whole Gauss-Newton steps never find the start."""
    true = {"cart_mass": 1.0156184347256985, "pole_mass": 0.0680849930717739, "action_delay": 2}
    true |= {"pole_length": 0.9072008174428043, "cart_friction": 0.742562181714929}
    true |= {"cart_damping": 0.5760064706818636, "friction": 0.002979841571578686}
    true |= {"damping": 0.0043482437479375295}
    (set_up, log, fit, *_), page = blocks("python"), {}
    exec(set_up, page)
    page |= {"SEED": 104, "rig": gym.make(page["ENV"], **page["SENSORS"], **true)}
    exec(log + fit, page)
    assert page["fit"].constants["cart_mass"] == pytest.approx(true["cart_mass"], rel=0.002)
    assert page["fit"].misfit["x"] == pytest.approx(0.0005, rel=0.05)


def test_the_benchmark_allows_three_episodes_and_shows_only_observations():
    rig = importlib.import_module("hidden_rig").HiddenRig(gym.make("CartPoleSwingUp-v0", duration=1))
    for seed in range(3):
        assert np.shape(rig.reset(seed)) == np.shape(rig.step([0.0])) == (1, 4)
        with pytest.raises(RuntimeError, match="episode is over"):
            rig.step([0.0])
    with pytest.raises(RuntimeError, match="only 3 episodes"):
        rig.reset(3)
