"""The Gymnasium `VectorEnv`, once for all tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pendulum_envs import interface
from pendulum_envs.checks import check_count
from pendulum_envs.engine.kernels import HEIGHT
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.tasks.base import build_task


def _info(heights: np.ndarray, steps: np.ndarray, present: np.ndarray) -> dict[str, Any]:
    return {"height": heights, "_height": present.copy(), "step": steps, "_step": present.copy()}


class PendulumVectorEnv(interface.SimulatorInterface, VectorEnv):
    """Gives what `SyncVectorEnv` over the single env gives, bit for bit."""

    metadata = {"render_modes": interface.RENDER_MODES, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        task: str,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        limit = None if max_episode_steps == -1 else max_episode_steps
        self._attach(Simulator(build_task(task, options), num_envs, limit), render_mode)
        self.num_envs = num_envs
        self.autoreset_mode = self.metadata["autoreset_mode"] = AutoresetMode(autoreset_mode)
        self.single_observation_space = interface.observation_space(self.task)
        self.single_action_space = interface.action_space(self.task)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._all = np.ones(num_envs, bool)
        self._ended = np.empty(0, np.int64)  # the envs that wait for a reset

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of the states, a row for each env. Assign to it to change them."""
        return self.simulator.states(self.simulator.everyone)

    @state.setter
    def state(self, state: Any) -> None:
        self.simulator.set_states(self.simulator.everyone, state)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may hold a `reset_mask`, and a `state` for all envs or a row of it for each."""
        simulator = self.simulator
        options = interface.reset_options(options, "state", "reset_mask")
        mask = self._checked_mask(options["reset_mask"]) if "reset_mask" in options else self._all
        envs, state = np.flatnonzero(mask), options.get("state")
        if np.ndim(state) == 2 and len(options["state"]) == self.num_envs:  # type: ignore[arg-type]
            state = np.asarray(state)[envs]
        simulator.reset(envs, self._seeds(seed, envs), state)
        if isinstance(seed, int):
            super().reset(seed=seed)
        self._ended, self._has_reset = self._ended[~mask[self._ended]], True
        if self.render_mode == "human":
            self._show()
        heights = np.where(mask, simulator.read(simulator.everyone, HEIGHT), 0.0)
        return simulator.observations(simulator.everyone), _info(heights, np.zeros(len(mask), np.int64), mask)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        restart = self._ended
        if not self._has_reset or (len(restart) and self.autoreset_mode is AutoresetMode.DISABLED):
            raise ResetNeeded(
                "call reset() before step(), and after an episode ends if autoreset is disabled"
            )
        simulator = self.simulator
        (observations, rewards, terminated, truncated, heights, steps), ended = simulator.step(actions)
        info = _info(heights, steps, self._all)
        if ended or len(restart):
            rewards[restart], terminated[restart], truncated[restart] = 0.0, False, False
            done = terminated | truncated
            self._ended = np.flatnonzero(done)
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                restart, self._ended = self._ended, restart
                final = np.full(self.num_envs, None, object)
                final[restart] = np.fromiter(observations[restart], object)
                info["final_obs"], info["_final_obs"] = final, done.copy()
                info["final_info"], info["_final_info"] = _info(heights * done, steps * done, done), done
            simulator.reset(restart)
            observations[restart] = simulator.observations(restart)
            heights[restart], steps[restart] = simulator.read(restart, HEIGHT), 0
        if self.render_mode == "human":
            self._show()
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        """A frame for each env in `rgb_array` mode. In `human` mode the first env is shown as it steps."""
        return tuple(map(self._draw, range(self.num_envs))) if self.render_mode == "rgb_array" else None

    def close_extras(self, **kwargs: Any) -> None:
        self._close_window()

    def _seeds(self, seed: Any, envs: np.ndarray) -> list[int | None]:
        if seed is None:
            return []
        if np.ndim(seed) == 0:
            check_count("seed", seed, low=0)
            return [int(seed) + env for env in envs.tolist()]
        if len(seed) != self.num_envs:
            raise ValueError(f"a list of seeds must have {self.num_envs} entries, got {len(seed)}")
        return [seed[env] for env in envs]

    def _checked_mask(self, mask: Any) -> np.ndarray:
        if not isinstance(mask, np.ndarray) or mask.dtype != bool:
            raise TypeError(f"reset_mask must be a NumPy array of booleans, got {mask!r}")
        if mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must have shape ({self.num_envs},), got {mask.shape}")
        if not (self._has_reset or mask.all()):
            raise ResetNeeded("reset every env once before using reset_mask")
        return mask
