"""The Gymnasium `Env`, once for all tasks."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from pendulum_envs import seeding, spaces
from pendulum_envs.checks import check_count
from pendulum_envs.episode_length import limit_of_gym_make
from pendulum_envs.interface import SimulatorInterface
from pendulum_envs.rendering.display import RENDER_MODES
from pendulum_envs.tasks.base import Task


class PendulumEnv(SimulatorInterface, gym.Env):  # type: ignore[misc]
    """A batch of one. `options` are the fields of the task, `randomize`, and those of rendering."""

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, task: str | type[Task], render_mode: str | None = None, **options: Any) -> None:
        self._attach(task, 1, limit_of_gym_make(), render_mode, options)
        self.observation_space = spaces.observation_space(self.task)
        self.action_space = spaces.action_space(self.task)

    def _follow_the_task(self) -> None:
        super()._follow_the_task()
        self._simulator.limit(self._simulator.limits[0], np.inf)  # `TimeLimit` counts the calls

    def _public(self, rows: np.ndarray) -> Any:
        return rows[0] if rows.ndim > 1 else rows[0].item()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        simulator, me = self._simulator, self._simulator.everyone
        start = self._checked_start(me, options) if options else None
        if seed is not None:
            check_count("seed", seed, low=0, high=seeding.MAX_SEED)
            super().reset(seed=int(seed))
        stream = seeding.take_stream(self.np_random, seed)
        if start:
            simulator.set_streams(me, stream)
            start()
            observation, height = simulator.observations(me)[0], simulator.heights(me).item()
        else:
            observation, height = simulator.reset_one(stream)
        self._has_reset = True
        if self._shows_steps:
            self._show()
        if self._frame_shape:
            observation = self._observed(observation[None])[0]
        return observation, {"height": height, "step": 0}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._has_reset:
            raise ResetNeeded("call reset() before step()")
        observation, step, reward, height, terminated, truncated = self._simulator.step_one(action)
        if self._frame_shape:
            observation = self._observed(observation[None])[0]
        if self._shows_steps:
            self._show()
        return observation, reward, terminated, truncated, {"height": height, "step": step}

    def render(self) -> Any:
        return self._render(0)

    def close(self) -> None:
        self._close_window()
