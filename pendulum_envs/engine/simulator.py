"""A batch of one task. It checks all that reaches the kernels, which check no bounds."""

import functools
import math
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from pendulum_envs.checks import check_count, check_number
from pendulum_envs.engine import kernels, layout, noise
from pendulum_envs.engine.layout import LANES, new_table
from pendulum_envs.engine.tables import RIG_OPTIONS, Tables
from pendulum_envs.engine.threads import run_in_parts
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.building import check_takes_effect

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Simulator(Tables):
    """Steps and resets the envs, each with its own constants and random stream. It resets none by itself."""

    def __init__(self, task: Task, n_envs: int, randomize: Any = None) -> None:
        super().__init__(task, n_envs, randomize)
        self.action_shape = () if task.discrete_actions else (task.n_motors,)
        self._batch_action_shape = (n_envs, *self.action_shape)
        self._action_kinds = "iub" if task.discrete_actions else "fiu"
        self._one_action = np.zeros(math.prod(self.action_shape))
        self._observation_size = len(self._programs.observation_rows)
        self.seed(self.everyone, self.everyone.astype(np.uint64) + secrets.randbits(63))

    @property
    def observation_size(self) -> int:
        return self._observation_size

    def seed(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        streams = np.empty(len(seeds))
        noise.streams_of(seeds, streams)
        self.set_streams(envs, streams)

    def reset(
        self, envs: np.ndarray, states: Any = None, constants: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """Start an episode in each of `envs`. Checked `states` and `constants` replace the draws."""
        kernels.clear_envs(self.plan, envs, self._draws)
        for name, numbers in (constants or {}).items():
            self._constants.write(name, envs, numbers)
            if name in RIG_OPTIONS:  # a longer delay needs a longer queue
                self._link([name])
            kernels.prepare_constants(self.plan, envs)
        kernels.show_envs(self.plan, envs, True)
        if states is not None:
            self.set_states(envs, states)

    def reset_one(self, stream: int) -> tuple[np.ndarray, float]:
        """For a batch of one, from this stream: the observation and the height."""
        observation = np.empty(self._observation_size, np.float32)
        height = kernels.reset_one(self.plan, self.everyone, self._draws, float(stream), observation)
        return observation, height

    def checked_constant(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        self._constants.check(name, envs, numbers)
        return numbers

    def step_one(self, action: Any) -> tuple[np.ndarray, int, float, float, bool, bool]:
        """For a batch of one: the observation, step, reward, height, terminated and truncated."""
        self._one_action[...] = self._checked_actions(action, self.action_shape)
        observation = np.empty(self._observation_size, np.float32)
        step, reward, height, terminated, truncated = kernels.step_one(
            self.plan, self._one_action, observation
        )
        if step < 0:
            raise self._failure(step, action)
        return observation, step, reward, height, terminated, truncated

    def step(self, actions: Any) -> tuple[Outcome, int]:
        """Fresh (observations, rewards, terminated, truncated, heights, steps), and how many envs ended."""
        flat = self._checked_actions(actions, self._batch_action_shape).astype(np.float64).ravel()
        n_envs = self.n_envs
        outcome = (
            np.empty((n_envs, self._observation_size), np.float32),
            np.empty(n_envs),
            np.empty(n_envs, np.bool_),
            np.empty(n_envs, np.bool_),
            np.empty(n_envs),
            np.empty(n_envs, np.int64),
        )
        if self._threads == 1:
            ended = kernels.step_blocks(self.plan, flat, *outcome, 0, len(self._table))
        else:
            work = functools.partial(kernels.step_blocks, self.plan, flat, *outcome)
            counts = run_in_parts(work, len(self._table), self._threads)
            ended = min(counts) if min(counts) < 0 else sum(counts)
        if ended < 0:
            raise self._failure(ended, actions)
        return outcome, ended

    def push(self, envs: np.ndarray, spins: Any, link: Any) -> None:
        check_takes_effect(self.task, ["pushes"])
        links = int(self.plan["links"][0])
        check_count("link", link, -links, links - 1)
        if np.shape(spins) not in ((), (len(envs),)):
            raise ValueError(f"spin must be one number, or one for each env; got shape {np.shape(spins)}")
        extremes = [spins] if np.ndim(spins) == 0 else [np.min(spins), np.max(spins)]
        for spin in extremes:
            check_number("spin", spin, -1e3, 1e3)
        pushes = new_table(len(self._table), layout.OBSERVATION_NOISE)
        pushes[:, layout.PUSH_LINK] = link % links
        pushes[self._cells(envs, layout.PUSH_SPIN)] = spins
        kernels.push_envs(self.plan, envs, pushes)
        kernels.show_envs(self.plan, envs, False)

    def _checked_actions(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        array = np.asarray(actions)
        if array.dtype.kind not in self._action_kinds:
            wanted = "an integer" if self.task.discrete_actions else "real numbers"
            raise TypeError(f"an action must be {wanted}, got {actions!r}")
        if array.shape != shape:
            raise ValueError(f"the action must have shape {shape}, got shape {array.shape}")
        return array

    def _failure(self, code: int, actions: Any) -> Exception:
        """The error that a kernel's code stands for."""
        if code == kernels.DIVERGED:
            return FloatingPointError(
                "the state is no longer finite: this plant or start needs more `substeps`; reset next"
            )
        levels = self.task.discrete_actions
        if levels:
            return ValueError(f"the action must be in Discrete({levels**self.task.n_motors}), got {actions}")
        return ValueError(f"the action must be finite, got {actions}")

    # Copies of what each of `envs` has now.

    def _cells(self, envs: np.ndarray, rows: int | range) -> tuple[Any, ...]:
        """The index of these rows of these envs in a table."""
        row_index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        return envs // LANES, row_index, envs % LANES

    def observations(self, envs: np.ndarray) -> np.ndarray:
        return self._table[self._cells(envs, self._programs.observation_rows)].astype(np.float32, order="C")

    def states(self, envs: np.ndarray) -> np.ndarray:
        return self._table[self._cells(envs, self._programs.state_rows)]

    def snapshot(self, env: int) -> tuple[list[float], list[float], int, float, float]:
        """One env's state, the action that last reached its motors, and its step, height and return."""
        state = self._programs.state_rows
        action = self._programs.action_rows
        rows = self._table[env // LANES, : state.stop, env % LANES].tolist()
        numbers = int(rows[layout.STEP]), rows[layout.HEIGHT], rows[layout.RETURN]
        return rows[state.start :], rows[action.start : action.stop], *numbers

    def heights(self, envs: np.ndarray) -> np.ndarray:
        return self._table[self._cells(envs, layout.HEIGHT)]

    def returns(self, envs: np.ndarray) -> np.ndarray:
        return self._table[self._cells(envs, layout.RETURN)]

    def ticks(self, envs: np.ndarray) -> np.ndarray:
        """Steps of the physics in this episode."""
        return self._table[self._cells(envs, layout.TICK)].astype(np.int64)

    def streams(self, envs: np.ndarray) -> np.ndarray:
        """All of an env's randomness follows from this whole number, which counts up at each reset."""
        return self._table[self._cells(envs, layout.STREAM)]

    def set_streams(self, envs: np.ndarray, streams: Any) -> None:
        self._table[self._cells(envs, layout.STREAM)] = streams

    def set_steps(self, envs: np.ndarray, steps: np.ndarray) -> None:
        self._table[self._cells(envs, layout.STEP)] = steps
        self._table[self._cells(envs, layout.TICK)] = steps * self.task.action_repeat

    def set_states(self, envs: np.ndarray, states: np.ndarray) -> None:
        """One checked state for all, or one each."""
        self._table[self._cells(envs, self._programs.state_rows)] = states
        kernels.show_envs(self.plan, envs, False)

    def checked_states(self, state: Any, count: int) -> np.ndarray:
        states = np.asarray(state)
        size = len(self._programs.state_rows)
        if states.dtype.kind not in "fiu":
            raise TypeError(f"state must be real numbers, got {state!r}")
        if states.shape not in ((size,), (count, size)):
            raise ValueError(f"state must have {size} values for each env, got shape {states.shape}")
        if not (np.abs(states) < 1e9).all():
            raise ValueError(f"state must be finite and below 1e9 in size, got {state}")
        return states
