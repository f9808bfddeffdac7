"""Writes the manual's animation: one network takes the triple pole through all its equilibria.

pendulum-rl train cart-triple-transitions --seed 100 --out RUN
python benchmarks/tour_of_equilibria.py RUN/model.zip
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from agents import FastPPO

GOALS = [(1, 1, 1), (1, -1, 1), (-1, 1, 1), (1, 1, -1), (-1, -1, 1), (-1, 1, -1), (1, -1, -1), (-1, -1, -1)]
HELD_STEPS = 40
MOST_STEPS = 500  # it moves on once it has held a goal this long
GIF = Path(__file__).resolve().parent.parent / "docs" / "images" / "transitions.gif"

agent = FastPPO.load(sys.argv[1])
frames = []
env = gym.make("CartTriplePoleTransitions-v0", render_mode="rgb_array", max_episode_steps=-1)
observation, _ = env.reset(seed=0, options={"state": [0, 0] + [np.pi, 0] * 3})
for goal in GOALS:
    env.unwrapped.goal = goal
    held = 0
    for _ in range(MOST_STEPS):
        observation, _, off_the_track, _, _ = env.step(agent.predict(observation, deterministic=True)[0])
        frames.append(Image.fromarray(env.render()))
        held = held + 1 if env.unwrapped.task.on_target(env.unwrapped.state) else 0
        if held == HELD_STEPS or off_the_track:
            break
    if held < HELD_STEPS:
        sys.exit(f"this network did not reach {goal}")

# One small palette for all frames lets the GIF store only what changes.
palette = Image.fromarray(np.vstack(frames[::100])).quantize(32, Image.Quantize.FASTOCTREE)
first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames[::2])
first.save(GIF, save_all=True, append_images=rest, duration=40, loop=0)
print(f"wrote {GIF}: {len(frames) / 50:.0f} s")
