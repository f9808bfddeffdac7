"""An env's rendering: its mode, a view for each of its envs, and its window. pygame loads on first use."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from pendulum_envs.checks import check_choice, check_size
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.tasks.building import plain

if TYPE_CHECKING:
    from pendulum_envs.rendering.view import View
    from pendulum_envs.rendering.window import Window

RENDER_MODES = ["human", "rgb_array"]
RENDER_ARGUMENTS = ("render_overlay", "render_size")
DEFAULT_SIZE = (640, 400)  # multiples of 16, as video codecs want
MAX_SIDE = 8192


class Display:
    def __init__(
        self, mode: str | None, title: str, render_overlay: bool = True, render_size: Any = DEFAULT_SIZE
    ) -> None:
        check_choice("render_mode", mode, (None, *RENDER_MODES))
        check_choice("render_overlay", render_overlay, (True, False))
        check_size("render_size", plain(render_size), 16, MAX_SIDE)
        self.mode, self.overlay, self.size, self._title = mode, render_overlay, plain(render_size), title
        self.window: Window | None = None
        self._views: dict[int, View] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"window": None, "_views": {}}  # pygame's objects cannot be copied

    def restyled(self, **changes: Any) -> "Display":
        """A display to take this one's place."""
        own = {"mode": self.mode, "render_overlay": self.overlay, "render_size": self.size}
        successor = Display(title=self._title, **own | changes)
        self.close()
        return successor

    def render(self, simulator: Simulator, env: int) -> np.ndarray | None:
        if self.mode is None:
            gym.logger.warn(
                'render() draws nothing without a render_mode; make the env with render_mode="rgb_array"'
            )
        return self._draw(simulator, env) if self.mode == "rgb_array" else None

    def show(self, simulator: Simulator) -> None:
        from pendulum_envs.rendering.window import Window

        frame, task = self._draw(simulator, 0), simulator.task_of(0)
        self.window = self.window or Window(self._title, self.size)
        self.window.show(frame, task.dt * task.action_repeat)

    def _draw(self, simulator: Simulator, env: int) -> np.ndarray:
        from pendulum_envs.rendering.view import View

        task, me = simulator.task_of(env), np.array([env])
        pose = task.pose(simulator.states(me)[0].tolist(), simulator.actions(me)[0].tolist())
        looks = pose, self.size, self.overlay, task.dt * task.action_repeat
        if env not in self._views or not self._views[env].suits(*looks):
            self._views[env] = View(*looks)
        numbers = simulator.steps(me).item(), simulator.heights(me).item(), simulator.returns(me).item()
        return self._views[env].draw(pose, *numbers)

    def close(self) -> None:
        if self.window is not None:
            self.window.close()
            self.window = None
