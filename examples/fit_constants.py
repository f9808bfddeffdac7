"""Fit a Furuta pendulum's constants and delay to ten seconds of its two encoders.

docs/guide/your-rig.md goes on from such a fit to a controller.
"""

import gymnasium as gym
import numpy as np
import pandas as pd

from agents import fit_constants

ENV_ID = "FurutaSwingUp-v0"
DT = 0.01
GUESSES = {"arm_mass": 0.095, "pole_mass": 0.024, "pole_length": 0.129, "action_delay": 0}
TRUE = {"arm_mass": 0.13, "pole_mass": 0.017, "pole_length": 0.16, "action_delay": 2}

# A stand-in for your rig, whose encoders have 2,048 counts a turn.
rig = gym.make(ENV_ID, encoder_step=2 * np.pi / 2048, **TRUE)

# Push the arm about at random, ten steps at a time, and pull it back towards the middle.
pushes = np.random.default_rng(0).uniform(-0.5, 0.5, 100).repeat(10)
rows = []
observation, _ = rig.reset(seed=0)
for step, push in enumerate(pushes):
    arm, _, theta, _ = observation
    action = np.clip(push - 0.5 * arm, -1, 1)
    rows.append({"time": step * DT, "arm": arm, "theta": theta, "action": action})
    observation, *_ = rig.step([action])
log = pd.DataFrame(rows)

fit = fit_constants(ENV_ID, log, GUESSES, window=0.2)
for name, true_value in TRUE.items():
    print(f"{name}: found {fit.constants[name]:.3g}, true {true_value}")
