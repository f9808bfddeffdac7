"""The Gymnasium `VectorEnv`, once for all tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pendulum_envs import seeding, spaces
from pendulum_envs.checks import check_count
from pendulum_envs.episode_length import Registered
from pendulum_envs.members import Members
from pendulum_envs.rendering.display import RENDER_MODES
from pendulum_envs.tasks.base import Task

Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]
Options = dict[str, Any]
_NOBODY = np.empty(0, np.int64)


def _info(heights: np.ndarray, steps: np.ndarray, present: np.ndarray) -> dict[str, Any]:
    return {"height": heights, "_height": present.copy(), "step": steps, "_step": present.copy()}


class PendulumVectorEnv(Members, VectorEnv):  # type: ignore[misc]
    """Gives what `SyncVectorEnv` over the single env gives, bit for bit."""

    metadata = {"render_modes": RENDER_MODES, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        task: str | type[Task],
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if max_episode_steps is None and isinstance(options.get("duration"), Registered):
            max_episode_steps = options["duration"]  # as in `gym.make`, None is the id's own
        self._attach(task, num_envs, max_episode_steps, render_mode, options)
        self.num_envs = num_envs
        self._mode_of_resets = self.metadata["autoreset_mode"] = AutoresetMode(autoreset_mode)
        self.single_observation_space = spaces.observation_space(self.task)
        self.single_action_space = spaces.action_space(self.task)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._all = np.ones(num_envs, bool)
        self._seeds = np.full(num_envs, -1, object)
        self._ended = _NOBODY  # the envs that wait for a reset
        self._replays: seeding.Replays | None = None

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._mode_of_resets

    @property
    def np_random(self) -> np.random.Generator:
        """Assigning or restoring it decides the next `reset` of all envs."""
        generator = VectorEnv.np_random.fget(self)  # type: ignore[attr-defined]
        self._replays = self._replays or seeding.Replays(generator)
        return generator

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._replays = self._replays or seeding.Replays(None)
        VectorEnv.np_random.fset(self, generator)  # type: ignore[attr-defined]

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: Options | list[Options] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may hold a `reset_mask`, and a `state` or `goal` for all envs or a row of it for each.

        A list has each env's own options.
        """
        simulator, mask = self._simulator, self._all
        if isinstance(options, list):
            envs = simulator.everyone
            if len(options) != self.num_envs:
                raise ValueError(f"a list of options must have {self.num_envs} entries, got {len(options)}")
            starts = [
                self._checked_start(me, own or {}) for me, own in zip(envs[:, None], options, strict=True)
            ]
        else:
            options = dict(options or {})
            mask = self._checked_mask(options.pop("reset_mask")) if "reset_mask" in options else mask
            envs = np.flatnonzero(mask)
            for name, value in options.items():
                if np.ndim(value) == 2 and len(value) == self.num_envs:
                    options[name] = np.asarray(value)[envs]
            starts = [self._checked_start(envs, options)]
        self._seed(seed, envs)
        for start in starts:
            start()
        self._started(envs)
        heights = np.where(mask, simulator.heights(simulator.everyone), 0.0)
        observations = self._observed(simulator.observations(simulator.everyone))
        return observations, _info(heights, np.zeros(len(mask), np.int64), mask)

    def restart(self, envs: Any, elapsed: Any = None, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        """As a masked `reset`, at the cost of `envs` alone. Returns their observations and heights.

        `options` have a row for each of `envs`. `elapsed` counts calls of `step` as used up already, which
        staggers the ends of the episodes.
        """
        self._check_reset("restart")
        simulator, envs = self._simulator, self._checked_envs(envs)
        if elapsed is not None:
            elapsed = np.broadcast_to(elapsed, envs.shape)
            if elapsed.dtype.kind not in "iu" or (elapsed < 0).any():
                raise ValueError(f"elapsed must be whole numbers from 0 up, got {elapsed}")
        self._checked_start(envs, options)()
        if elapsed is not None:
            simulator.set_steps(envs, elapsed)
        self._started(envs)
        return self._observed(simulator.observations(envs)), simulator.heights(envs)

    def step(self, actions: Any) -> Step:
        if not self._has_reset:
            raise ResetNeeded("call reset() before step()")
        mode, waiting = self._mode_of_resets, self._ended
        if len(waiting) and mode is AutoresetMode.DISABLED:
            raise ResetNeeded("autoreset is disabled: call reset() after an episode ends")
        (observations, rewards, terminated, truncated, heights, steps), ended = self._simulator.step(actions)
        if self._frame_shape:
            observations = self._observed(observations)
        step = observations, rewards, terminated, truncated, _info(heights, steps, self._all)
        if ended or len(waiting):
            if mode is AutoresetMode.NEXT_STEP:
                self._reset_on_the_next_step(step)
            elif mode is AutoresetMode.SAME_STEP:
                self._reset_on_the_same_step(step)
            else:
                self._ended = np.flatnonzero(terminated | truncated)
        if self._shows_steps:
            self._show()
        return step

    def _reset_on_the_next_step(self, step: Step) -> None:
        """For the envs that ended a step ago, this step was only a reset."""
        _, rewards, terminated, truncated, _ = step
        if len(waiting := self._ended):
            rewards[waiting], terminated[waiting], truncated[waiting] = 0.0, False, False
            self._autoreset(waiting, step)
        self._ended = np.flatnonzero(terminated | truncated)

    def _reset_on_the_same_step(self, step: Step) -> None:
        """The last observation of an episode moves into the info."""
        observations, _, terminated, truncated, info = step
        done = terminated | truncated
        final, ended = np.full(self.num_envs, None, object), np.flatnonzero(done)
        final[ended] = np.fromiter(observations[ended], object)
        info["final_obs"], info["_final_obs"] = final, done.copy()
        info["final_info"], info["_final_info"] = (
            _info(info["height"] * done, info["step"] * done, done),
            done,
        )
        self._autoreset(ended, step)

    def _autoreset(self, envs: np.ndarray, step: Step) -> None:
        simulator, observations, info = self._simulator, step[0], step[4]
        simulator.reset(envs)
        observations[envs] = self._observed(simulator.observations(envs))
        info["height"][envs], info["step"][envs] = simulator.heights(envs), 0

    def render(self) -> Any:
        """A frame for each env in `rgb_array` mode. In `human` mode the first env is shown as it steps."""
        return (
            tuple(map(self._render, range(self.num_envs)))
            if self.render_mode == "rgb_array"
            else self._render(0)
        )

    def close_extras(self, **kwargs: Any) -> None:
        self._close_window()

    def _started(self, envs: np.ndarray) -> None:
        still_waiting = np.zeros(self.num_envs, bool)
        still_waiting[self._ended], still_waiting[envs] = True, False
        self._ended, self._has_reset = np.flatnonzero(still_waiting), True
        if self._shows_steps:
            self._show()

    def _seed(self, seed: Any, envs: np.ndarray) -> None:
        simulator = self._simulator
        if seed is None:
            if self._replays and len(envs) == self.num_envs:
                simulator.set_streams(envs, self._replays.streams(self.np_random, simulator.streams(envs)))
        elif np.ndim(seed) == 0:
            check_count("seed", seed, low=0, high=seeding.MAX_SEED - self.num_envs + 1)
            self._seed_envs(envs, envs.astype(np.uint64) + np.uint64(seed))
            VectorEnv.reset(self, seed=int(seed))
            if self._replays:
                self._replays.follow(self.np_random)
        else:
            if len(seed) != self.num_envs:
                raise ValueError(f"a list of seeds must have {self.num_envs} entries, got {len(seed)}")
            seeded = [env for env in envs.tolist() if seed[env] is not None]
            self._seed_envs(np.array(seeded, np.int64), seeding.checked_seeds([seed[env] for env in seeded]))

    def _seed_envs(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        self._simulator.seed(envs, seeds)
        self._seeds[envs] = seeds.tolist()

    def _checked_mask(self, mask: Any) -> np.ndarray:
        if not isinstance(mask, np.ndarray) or mask.dtype != bool:
            raise TypeError(f"reset_mask must be a NumPy array of booleans, got {mask!r}")
        if mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must have shape ({self.num_envs},), got {mask.shape}")
        if not (self._has_reset or mask.all()):
            raise ResetNeeded("reset every env once before using reset_mask")
        return mask
