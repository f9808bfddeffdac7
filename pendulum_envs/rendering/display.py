"""An env's rendering: its mode and looks, a view for each env, and a window. pygame loads on first use."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from pendulum_envs.checks import check_choice, check_size
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.tasks.building import plain

if TYPE_CHECKING:
    from pendulum_envs.rendering.view import View
    from pendulum_envs.rendering.window import Window

RENDER_MODES = ["human", "rgb_array"]
MIN_SIDE = 16
MAX_SIDE = 8192


class Rendering:
    """A mixin for an env over a `Simulator`."""

    _simulator: Simulator
    _has_reset: bool
    window: "Window | None" = None  # here, since Gymnasium also closes an env whose constructor failed
    _overlay = True
    _size = (640, 400)  # multiples of 16, as video codecs want

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"window": None, "_views": {}}  # pygame's objects cannot be copied

    @property
    def render_mode(self) -> str | None:
        """`"rgb_array"`, `"human"` or None."""
        return self._mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        check_choice("render_mode", mode, (None, *RENDER_MODES))
        self._close_window()
        self._mode = mode
        self._shows_steps = mode == "human"
        self._views: dict[int, View] = {}

    @property
    def render_overlay(self) -> bool:
        """Whether frames have the read-out, the arrows and the trail."""
        return self._overlay

    @render_overlay.setter
    def render_overlay(self, overlay: bool) -> None:
        check_choice("render_overlay", overlay, (True, False))
        self._overlay = overlay

    @property
    def render_size(self) -> tuple[int, int]:
        """A frame's width and height in pixels."""
        return self._size

    @render_size.setter
    def render_size(self, size: tuple[int, int]) -> None:
        check_size("render_size", plain(size), MIN_SIDE, MAX_SIDE)
        self._close_window()
        self._size = plain(size)

    def _check_reset(self, method: str) -> None:
        if not self._has_reset:
            raise ResetNeeded(f"call reset() before {method}()")

    def _render(self, env: int) -> np.ndarray | None:
        """A frame in `rgb_array` mode. In `human` mode every step is shown already."""
        if self._mode is None:
            gym.logger.warn('render() draws nothing without a render_mode, such as "rgb_array"')
        return self._draw(env) if self._mode == "rgb_array" else None

    def _show(self) -> None:
        """Put the first env in the window, in real time."""
        from pendulum_envs.rendering.window import Window

        frame = self._draw(0)
        task = self._simulator.task_of(0)
        self.window = self.window or Window(type(task).__name__, self._size)
        self.window.show(frame, task.dt * task.action_repeat)

    def _draw(self, env: int) -> np.ndarray:
        from pendulum_envs.rendering.view import View

        self._check_reset("render")
        task = self._simulator.task_of(env)
        state, action, step, height, episode_return = self._simulator.snapshot(env)
        pose = task.pose(state, action)
        looks = (pose, self._size, self._overlay, task.dt * task.action_repeat)
        if env not in self._views or not self._views[env].suits(*looks):
            self._views[env] = View(*looks)
        return self._views[env].draw(pose, step, height, episode_return)

    def _close_window(self) -> None:
        if self.window is not None:
            self.window.close()
            self.window = None
