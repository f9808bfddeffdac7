"""Fit a Furuta pendulum's constants and delay to ten seconds of its two encoders. See docs/your-rig.md."""

import gymnasium as gym
import numpy as np

from agents import fit_constants

ENV_ID = "FurutaSwingUp-v0"
GUESSES = {"arm_mass": 0.095, "pole_mass": 0.024, "pole_length": 0.129, "action_delay": 0}
TRUE = {"arm_mass": 0.13, "pole_mass": 0.017, "pole_length": 0.16, "action_delay": 2}

# A stand-in for your rig, whose encoders have 2,048 counts a turn.
rig = gym.make(ENV_ID, encoder_step=2 * np.pi / 2048, **TRUE)
observation, log = rig.reset(seed=0)[0], {"time": [], "arm": [], "theta": [], "action": []}
for step, push in enumerate(np.random.default_rng(0).uniform(-0.5, 0.5, 100).repeat(10)):
    arm, _, theta, _ = observation
    action = np.clip(push - 0.5 * arm, -1, 1)  # pulled back towards the middle
    for column, value in zip(log.values(), (step * 0.01, arm, theta, action), strict=True):
        column.append(value)
    observation = rig.step([action])[0]

fit = fit_constants(ENV_ID, log, GUESSES, window=0.2)
for name, true in TRUE.items():
    print(f"{name}: found {fit.constants[name]:.3g}, true {true}")
