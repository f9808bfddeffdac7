"""The Gymnasium `Env`, once for all tasks."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from pendulum_envs import interface
from pendulum_envs.engine.kernels import HEIGHT, step_one
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.tasks.base import build_task


class PendulumEnv(interface.SimulatorInterface, gym.Env):
    """A batch of one. `options` are the fields of the task."""

    metadata = {"render_modes": interface.RENDER_MODES}  # noqa: RUF012

    def __init__(self, task: str, render_mode: str | None = None, **options: Any) -> None:
        self._attach(Simulator(build_task(task, options), 1), render_mode)
        self.observation_space = interface.observation_space(self.task)
        self.action_space = interface.action_space(self.task)
        self._seeded_with: np.random.Generator | None = None

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of the state. Assign to it to change it."""
        return self.simulator.states(self.simulator.everyone)[0]

    @state.setter
    def state(self, state: Any) -> None:
        self.simulator.set_states(self.simulator.everyone, state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        simulator = self.simulator
        state = interface.reset_options(options, "state").get("state")
        stream = seed
        if seed is None and self.np_random is not self._seeded_with:  # never seeded, or given a generator
            stream = int(self.np_random.integers(2**63))
        simulator.reset(simulator.everyone, [stream], state)
        super().reset(seed=None if seed is None else int(seed))
        self._seeded_with, self._has_reset = self.np_random, True
        if self.render_mode == "human":
            self._show()
        info = {"height": float(simulator.table[0, HEIGHT, 0]), "step": 0}
        return simulator.observations(simulator.everyone)[0], info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._has_reset:
            raise ResetNeeded("call reset() before step()")
        simulator = self.simulator
        flat = simulator.flat_actions(action, simulator.action_shape)
        observation = np.empty(simulator.observation_size, np.float32)
        step, reward, height, terminated, truncated = step_one(
            simulator.plan, simulator.table, flat, observation
        )
        if step < 0:
            raise simulator.failure(step, action)
        if self.render_mode == "human":
            self._show()
        return observation, reward, terminated, truncated, {"height": height, "step": step}

    def render(self) -> Any:
        """A frame in `rgb_array` mode. In `human` mode every step is shown already."""
        return self._draw(0) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self._close_window()
