"""The Gymnasium `Env`, once for all tasks."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from pendulum_envs import seeding, spaces
from pendulum_envs.checks import check_count
from pendulum_envs.episode_length import with_default_duration
from pendulum_envs.interface import SimulatorInterface
from pendulum_envs.rendering.display import RENDER_MODES
from pendulum_envs.tasks.base import Task


class PendulumEnv(SimulatorInterface, gym.Env):  # type: ignore[misc]
    """One env of any task, as `gym.make` gives it. `help(env.unwrapped)` lists the task's own arguments.

    :param task: A subclass of `Task`, or its name as `"module:Class"`. The id provides it.
    :param render_mode: `"rgb_array"` for frames, which needs no display, or `"human"` for a window that
        shows each step in real time.
    :param options: The arguments of the task, and these:

        - `randomize`: `{name: (low, high)}`, the constants to draw uniformly at each reset. Each link gets a
          draw of its own, and a whole number includes both ends.
        - `render_size`: a frame's width and height in pixels, by default (640, 400).
        - `render_overlay`: False leaves out the read-out, the arrows and the trail.
        - `default_duration`: the length that the id was registered with. The id provides it.
    """

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, task: str | type[Task], render_mode: str | None = None, **options: Any) -> None:
        self._attach(task, 1, None, render_mode, with_default_duration(options))
        self.observation_space = spaces.observation_space(self.task)
        self.action_space = spaces.action_space(self.task)
        self._publish_arguments()

    def _read_release_0_2(self) -> None:
        super()._read_release_0_2()
        if self._np_random is not None:
            seeding.mark_as_not_jumped(self._np_random.bit_generator)

    def _calls_allowed(self) -> float:
        return math.inf  # Gymnasium's `TimeLimit` counts them

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        """Assign an attribute, such as a constant, through any wrappers. Returns whether it was set.

        :param name: The attribute. A misspelt constant is refused.
        :param value: Its new value.
        :param force: Whether to make the attribute if the env has none of that name.
        """
        if not hasattr(self, name):
            self._check_spelling(name, value)  # or the outermost wrapper would take it
        return super().set_wrapper_attr(name, value, force=force)

    def _public(self, rows: np.ndarray) -> Any:
        return rows[0] if rows.ndim > 1 else rows[0].item()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode. Returns the first observation and the info.

        :param seed: Decides this episode's randomness, and that of the later ones.
        :param options: A `"state"` to start from. The transitions take a `"goal"` too.
        """
        simulator = self._simulator
        envs = simulator.everyone
        start = self._checked_start(envs, options) if options else None
        if seed is not None:
            check_count("seed", seed, low=0, high=seeding.MAX_SEED)
            super().reset(seed=int(seed))
        stream = seeding.take_stream(self.np_random, seed)
        if start:
            simulator.set_streams(envs, stream)
            start()
            observation = simulator.observations(envs)[0]
            height = simulator.heights(envs).item()
        else:
            observation, height = simulator.reset_one(stream)
        self._has_reset = True
        if self._shows_steps:
            self._show()
        if self._frame_shape:
            observation = self._observed(observation[None])[0]
        return observation, {"height": height, "step": 0}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Returns the observation, the reward, terminated, truncated, and an info with `height` and `step`.

        :param action: A share of each motor's limit, which is clipped to [-1, 1]. With `discrete_actions`,
            an integer.
        """
        if not self._has_reset:
            raise ResetNeeded("call reset() before step()")
        observation, step, reward, height, terminated, truncated = self._simulator.step_one(action)
        if self._frame_shape:
            observation = self._observed(observation[None])[0]
        if self._shows_steps:
            self._show()
        return observation, reward, terminated, truncated, {"height": height, "step": step}

    def render(self) -> Any:
        """A frame in `rgb_array` mode. In `human` mode each step is shown already."""
        return self._render(0)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._close_window()
