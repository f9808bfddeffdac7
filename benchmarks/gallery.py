"""Writes the README's picture: one frame of each id, under its name.

python benchmarks/gallery.py
"""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from pendulum_envs import TASKS

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "images" / "ids.png"

# Poses in mid-swing, in which every link shows.
STATES = {
    "CartPoleSwingUp-v0": [-0.3, 0, 0.6, 0],
    "TriplePendulum-v0": [2.4] * 4 + [-2.4] * 4 + [2.4] * 4 + [0, 0, 0],
    "CoupledTriplePendulum-v0": [1.0, 0, 0.3, 0, -0.5, 0],
    "CartDoublePoleSwingUp-v0": [-0.2, 0, 0.7, 0, -0.3, 0],
    "CartTriplePoleSwingUp-v0": [0.2, 0, -0.7, 0, 0.0, 0, 0.7, 0],
    "CartQuadruplePoleSwingUp-v0": [-0.3, 0, 0.9, 0, 0.4, 0, -0.2, 0, -0.8, 0],
    "CartTriplePoleTransitions-v0": [0, 0, 0.3, 0, 2.5, 0, 0.2, 0],
    "AcrobotSwingUp-v0": [-0.7, 0, 0.5, 0],
    "PendubotSwingUp-v0": [1.1, 0, 0.1, 0],
    "FurutaSwingUp-v0": [0.7, 0, -0.5, 0],
}


def frame_of(env_id: str) -> np.ndarray:
    env = gym.make(env_id, render_mode="rgb_array", render_overlay=False)
    env.reset(seed=0, options={"state": STATES[env_id]})
    return env.render()[:255, 50:590]  # the links are all in the upper half


if __name__ == "__main__":
    figure, panels = plt.subplots(2, 5, figsize=(11, 2.7), layout="constrained")
    for panel, env_id in zip(panels.flat, TASKS, strict=True):
        panel.imshow(frame_of(env_id))
        panel.set_title(env_id, fontsize=9.5)
        panel.set_axis_off()
    figure.savefig(PICTURE, dpi=150)
