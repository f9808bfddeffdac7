"""When an episode is truncated: by `duration`, which counts steps of the physics, or `max_episode_steps`.

What the user gives holds. If neither is given, the episode lasts as long as its id was registered with.
"""

import inspect
import math

import gymnasium as gym
import numpy as np

from pendulum_envs.checks import check_count


class Registered(int):
    """A length that came with the id, as opposed to one that the user gave."""

    dtype = np.dtype(int)  # or Gymnasium 1.2 does not take it for a whole number


def limit_of_gym_make() -> int | None:
    """The `max_episode_steps` of the `gym.make` that is building this env, if one is.

    Gymnasium keeps that argument for its `TimeLimit`, and has no other way to tell the env of it.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not gym.make.__code__:
        frame = frame.f_back
    if frame is None:
        return None
    return frame.f_locals["max_episode_steps"] or frame.f_locals["env_spec"].max_episode_steps or -1


def episode_limits(duration: int, action_repeat: int, max_episode_steps: int | None) -> tuple[float, float]:
    """After how many steps of the physics, and after how many calls of `step`."""
    if max_episode_steps is None:
        return duration, math.inf
    if max_episode_steps != -1:
        check_count("max_episode_steps", max_episode_steps)
    calls = math.inf if max_episode_steps == -1 else max_episode_steps
    if not isinstance(max_episode_steps, Registered):
        return math.inf if isinstance(duration, Registered) else duration, calls
    if (needed := math.ceil(duration / action_repeat)) > calls:
        raise ValueError(
            f"duration={duration} takes {needed} calls of step, but Gymnasium would end the episode after "
            f"{calls}; give max_episode_steps={needed} too"
        )
    return math.inf if duration == calls and action_repeat == 1 else duration, calls
