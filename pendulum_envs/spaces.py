"""A task's observations and actions in Gymnasium's terms."""

import numpy as np
from gymnasium import spaces

from pendulum_envs.tasks.base import Task


def observation_space(task: Task) -> spaces.Box:
    if task.observation == "pixels":
        return spaces.Box(0, 255, task.frame_shape, np.uint8)
    bounds = np.array([channel.bound for channel in task.observed()], np.float32)
    return spaces.Box(-bounds, bounds)


def action_space(task: Task) -> spaces.Space:
    if task.discrete_actions:
        return spaces.Discrete(task.discrete_actions**task.n_motors)
    return spaces.Box(-1.0, 1.0, (task.n_motors,), np.float32)
