"""The Gymnasium `VectorEnv`, once for all tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from pendulum_envs import seeding, spaces
from pendulum_envs.checks import check_count
from pendulum_envs.env_by_env import EnvByEnv, Envs
from pendulum_envs.episode_length import NO_LIMIT, with_default_duration
from pendulum_envs.rendering.display import RENDER_MODES
from pendulum_envs.tasks.base import Task

Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]
Options = dict[str, Any]
_NOBODY = np.empty(0, np.int64)


def _info(heights: np.ndarray, steps: np.ndarray, present: np.ndarray) -> dict[str, Any]:
    return {"height": heights, "_height": present.copy(), "step": steps, "_step": present.copy()}


class PendulumVectorEnv(EnvByEnv, VectorEnv):  # type: ignore[misc]
    """A batch of any task, as `gym.make_vec` gives it. It equals `SyncVectorEnv` over the single env.

    :param num_envs: How many envs there are, at most 16,777,216.
    :param task: A subclass of `Task`, or its name as `"module:Class"`. The id provides it.
    :param max_episode_steps: The calls of `step` after which an episode is truncated, or -1 for no limit.
        None, and the default of `gym.make_vec`, is the id's length.
    :param autoreset_mode: When an env whose episode has ended is reset: any of Gymnasium's three modes.
    :param render_mode: `"rgb_array"` for a frame of each env, or `"human"` for a window on the first.
    :param options: As for the single env: the arguments of the task, `randomize`, `render_size` and
        `render_overlay`.
    """

    metadata = {"render_modes": RENDER_MODES, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        task: str | type[Task],
        max_episode_steps: int | None = NO_LIMIT,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        options = with_default_duration(options, max_episode_steps)
        if max_episode_steps is None:
            max_episode_steps = options.get("default_duration", NO_LIMIT)
        self._attach(task, num_envs, max_episode_steps, render_mode, options)
        self._mode_of_resets = AutoresetMode(autoreset_mode)
        self.metadata["autoreset_mode"] = self._mode_of_resets
        self.single_observation_space = spaces.observation_space(self.task)
        self.single_action_space = spaces.action_space(self.task)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._all = np.ones(num_envs, bool)
        self._seeds = np.full(num_envs, -1, object)
        self._ended = _NOBODY  # the envs that wait for a reset
        self._replays: seeding.Replays | None = None
        self._publish_arguments()

    def _calls_allowed(self) -> float:
        return self._length.calls

    @property
    def num_envs(self) -> int:
        """How many envs there are."""
        return self._simulator.n_envs

    @num_envs.setter
    def num_envs(self, count: int) -> None:
        if count != self.num_envs:  # some libraries assign the number that it has
            raise AttributeError("num_envs is fixed when the batch is made; make a new batch with it")

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """When an env whose episode has ended is reset."""
        return self._mode_of_resets

    @property
    def np_random(self) -> np.random.Generator:
        """The batch's random generator. Assigning or restoring it decides the next `reset` of all envs."""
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
        """Start episodes. Returns the observations and the info.

        :param seed: A number, to which each env adds its own number, or a list with a seed or None for each.
        :param options: A `"reset_mask"` of the envs to reset, and a `"state"` or a `"goal"` for all envs or
            with a row for each. Or a list, with the options of each env.
        """
        simulator = self._simulator
        mask = self._all
        if isinstance(options, list):
            envs = simulator.everyone
            if len(options) != self.num_envs:
                raise ValueError(f"a list of options must have {self.num_envs} entries, got {len(options)}")
            starts = [self._checked_start(envs[[env]], each or {}) for env, each in enumerate(options)]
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

    def restart(
        self, envs: Envs, elapsed: ArrayLike | None = None, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """As a masked `reset`, at the cost of `envs` alone. Returns their observations and heights.

        :param envs: The numbers of the envs to reset.
        :param elapsed: The calls of `step` that count as used up already, for all or for each. This
            staggers the ends of the episodes.
        :param options: Those of `reset`, with a row for each of `envs`.
        """
        self._check_reset("restart")
        simulator = self._simulator
        envs = self._checked_envs(envs)
        steps = None if elapsed is None else np.broadcast_to(elapsed, envs.shape)
        if steps is not None and (steps.dtype.kind not in "iu" or (steps < 0).any()):
            raise ValueError(f"elapsed must be whole numbers from 0 up, got {steps}")
        start = self._checked_start(envs, options)
        start()
        if steps is not None:
            simulator.set_steps(envs, steps)
        self._started(envs)
        return self._observed(simulator.observations(envs)), simulator.heights(envs)

    def step(self, actions: ArrayLike) -> Step:
        """Step every env. Returns the observations, the rewards, terminated, truncated and the info.

        :param actions: A row for each env, or with `discrete_actions` an integer for each.
        """
        if not self._has_reset:
            raise ResetNeeded("call reset() before step()")
        mode = self._mode_of_resets
        waiting = self._ended
        if len(waiting) and mode is AutoresetMode.DISABLED:
            raise ResetNeeded("autoreset is disabled: call reset() after an episode ends")
        outcome, ended = self._simulator.step(actions)
        observations, rewards, terminated, truncated, heights, steps = outcome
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
        waiting = self._ended
        if len(waiting):
            rewards[waiting] = 0.0
            terminated[waiting] = False
            truncated[waiting] = False
            self._autoreset(waiting, step)
        self._ended = np.flatnonzero(terminated | truncated)

    def _reset_on_the_same_step(self, step: Step) -> None:
        """The last observation of an episode moves into the info."""
        observations, _, terminated, truncated, info = step
        done = terminated | truncated
        ended = np.flatnonzero(done)
        final = np.full(self.num_envs, None, object)
        final[ended] = np.fromiter(observations[ended], object)
        info["final_obs"] = final
        info["_final_obs"] = done.copy()
        info["final_info"] = _info(info["height"] * done, info["step"] * done, done)
        info["_final_info"] = done
        self._autoreset(ended, step)

    def _autoreset(self, envs: np.ndarray, step: Step) -> None:
        simulator = self._simulator
        observations, _, _, _, info = step
        simulator.reset(envs)
        observations[envs] = self._observed(simulator.observations(envs))
        info["height"][envs] = simulator.heights(envs)
        info["step"][envs] = 0

    def render(self) -> Any:
        """A frame for each env in `rgb_array` mode. In `human` mode the first env is shown as it steps."""
        if self.render_mode == "rgb_array":
            return tuple(self._render(env) for env in range(self.num_envs))
        return self._render(0)

    def close_extras(self, **kwargs: Any) -> None:
        """Close the window, if there is one. `close` calls this.

        :param kwargs: Not used.
        """
        self._close_window()

    def _started(self, envs: np.ndarray) -> None:
        still_waiting = np.zeros(self.num_envs, bool)
        still_waiting[self._ended] = True
        still_waiting[envs] = False
        self._ended = np.flatnonzero(still_waiting)
        self._has_reset = True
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
