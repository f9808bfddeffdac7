"""What the single env and the batch have in common: spaces, published ranges, options and rendering."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from pendulum_envs.checks import check_choice
from pendulum_envs.engine.kernels import HEIGHT, RETURN, STEP
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.tasks.base import Task

if TYPE_CHECKING:
    from pendulum_envs.rendering import View
    from pendulum_envs.window import Window

RENDER_MODES = ["human", "rgb_array"]


def observation_space(task: Task) -> spaces.Box:
    bounds = np.array([channel.bound for channel in task.observed()], np.float32)
    return spaces.Box(-bounds, bounds)


def action_space(task: Task) -> spaces.Space:
    if task.discrete_actions:
        return spaces.Discrete(task.discrete_actions**task.n_motors)
    return spaces.Box(-1.0, 1.0, (task.n_motors,), np.float32)


def reset_options(options: dict[str, Any] | None, *known: str) -> dict[str, Any]:
    for name in options or {}:
        check_choice("a reset option", name, known)
    return options or {}


class SimulatorInterface:
    """A mixin for an env over a `Simulator`."""

    metadata: dict[str, Any]
    render_mode: str | None
    window: "Window | None" = None  # here, since Gymnasium also closes an env whose constructor failed

    def _attach(self, simulator: Simulator, render_mode: str | None) -> None:
        check_choice("render_mode", render_mode, (None, *RENDER_MODES))
        self.simulator, self.task, self.render_mode = simulator, simulator.task, render_mode
        self.dt = self.task.dt * self.task.action_repeat
        self.metadata = {"render_modes": RENDER_MODES, "render_fps": max(1, round(1 / self.dt))}
        channels = self.task.observed()
        self.observation_names = [channel.name for channel in channels]
        self.observation_ranges = np.array([(-channel.usual, channel.usual) for channel in channels])
        self.observation_periodic = np.array([channel.periodic for channel in channels])
        self._views: dict[int, View] = {}
        self._has_reset = False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "window": None, "_views": {}}  # pygame's objects cannot be copied

    def _draw(self, env: int) -> np.ndarray:
        from pendulum_envs.rendering import View  # pygame loads only for those who render

        if not self._has_reset:
            raise ResetNeeded("call reset() before render()")
        simulator, envs = self.simulator, np.array([env])
        compiled = simulator.compiled
        rows = simulator.read(envs, range(compiled.state_rows.stop))[0].tolist()
        pose = self.task.pose(rows[compiled.state_rows.start :], [rows[row] for row in compiled.action_rows])
        if env not in self._views:
            self._views[env] = View(pose, self.dt)
        return self._views[env].draw(pose, int(rows[STEP]), rows[HEIGHT], rows[RETURN])

    def _show(self) -> None:
        """Put the first env in the window, in real time."""
        from pendulum_envs.window import Window

        frame = self._draw(0)
        self.window = self.window or Window(type(self.task).__name__, self.dt)
        self.window.show(frame)

    def _close_window(self) -> None:
        if self.window is not None:
            self.window.close()
            self.window = None
