"""A batch of one task. It checks all that reaches the kernels, which check no bounds."""

import functools
import math
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from pendulum_envs.checks import check_count
from pendulum_envs.engine import kernels
from pendulum_envs.engine.kernels import LANES
from pendulum_envs.engine.programs import compile_task
from pendulum_envs.engine.threads import CORES, run_in_parts
from pendulum_envs.tasks.base import Task

MAX_ENVS = 2**24
_WORK_PER_THREAD = 40_000  # state values times substeps; less is done before a thread has woken

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Simulator:
    """`n_envs` copies of a task, each with its own random stream. It never resets them by itself."""

    def __init__(self, task: Task, n_envs: int, max_steps: int | None = None) -> None:
        check_count("num_envs", n_envs, high=MAX_ENVS)
        if max_steps is not None:
            check_count("max_episode_steps", max_steps)
        self.task, self.n_envs, self.max_steps = task, n_envs, max_steps
        self.compiled = compile_task(task, max_steps or math.inf)
        self.plan = self.compiled.plan
        self.table = _aligned_zeros((-(-n_envs // LANES), self.compiled.sensor_rows.stop, LANES))
        self.table[-1, kernels.UNUSED, (n_envs - 1) % LANES + 1 :] = 1
        self.everyone = np.arange(n_envs)
        self.action_shape = () if task.discrete_actions else (task.n_motors,)
        self.observation_size = len(self.compiled.observation_rows)
        self._batch_action_shape = (n_envs, *self.action_shape)
        self._action_kinds = "iub" if task.discrete_actions else "fiu"
        work = n_envs * task.state_size * task.substeps * task.action_repeat
        self._threads = max(1, min(CORES, work // _WORK_PER_THREAD, len(self.table)))
        kernels.seed_envs(self.table, self.everyone, self.everyone.astype(np.uint64) + secrets.randbits(63))

    def __reduce__(self) -> tuple[Any, ...]:
        # The plan holds addresses, which mean nothing to another process.
        return Simulator, (self.task, self.n_envs, self.max_steps), {"table": self.table}

    def reset(self, envs: np.ndarray, seeds: Sequence[int | None] = (), state: Any = None) -> None:
        """Start an episode in each of `envs`, from its seed where it has one, and from `state` if given."""
        states = None if state is None else self.checked_states(state, len(envs))
        seeded = [i for i, seed in enumerate(seeds) if seed is not None]
        for i in seeded:
            check_count("seed", seeds[i], low=0, high=2**64 - 1)
        if seeded:
            kernels.seed_envs(self.table, envs[seeded], np.array([seeds[i] for i in seeded], np.uint64))
        kernels.reset_envs(self.plan, self.table, envs)
        if states is not None:
            self.set_states(envs, states)

    def step(self, actions: Any) -> tuple[Outcome, int]:
        """Fresh (observations, rewards, terminated, truncated, heights, steps), and how many envs ended."""
        flat = self.flat_actions(actions, self._batch_action_shape)
        if not kernels.actions_are_valid(self.plan, flat):
            raise self.failure(kernels.BAD_ACTION, actions)
        n, empty = self.n_envs, np.empty
        observations = empty((n, self.observation_size), np.float32)
        outcome = observations, empty(n), empty(n, np.bool_), empty(n, np.bool_), empty(n), empty(n, np.int64)
        if self._threads == 1:
            ended = kernels.step_blocks(self.plan, self.table, flat, *outcome, 0, len(self.table))
        else:
            work = functools.partial(kernels.step_blocks, self.plan, self.table, flat, *outcome)
            counts = run_in_parts(work, len(self.table), self._threads)
            ended = kernels.DIVERGED if kernels.DIVERGED in counts else sum(counts)
        if ended < 0:
            raise self.failure(ended, actions)
        return outcome, ended

    def flat_actions(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        array = np.asarray(actions)
        if array.dtype.kind not in self._action_kinds:
            wanted = "an integer" if self.task.discrete_actions else "real numbers"
            raise TypeError(f"an action must be {wanted}, got {actions!r}")
        if array.shape != shape:
            raise ValueError(f"the action must have shape {shape}, got shape {array.shape}")
        return array.astype(np.float64).ravel()

    def failure(self, code: int, actions: Any) -> Exception:
        """The error that a kernel's code stands for."""
        if code == kernels.DIVERGED:
            return FloatingPointError(
                "the state is no longer finite: these constants or this start need more `substeps`"
            )
        if levels := self.task.discrete_actions:
            return ValueError(f"the action must be in Discrete({levels**self.task.n_motors}), got {actions}")
        return ValueError(f"the action must be finite, got {actions}")

    def read(self, envs: np.ndarray, rows: int | range) -> np.ndarray:
        """A copy of one row, or of several, for each of `envs`."""
        which = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        return self.table[envs // LANES, which, envs % LANES]

    def write(self, envs: np.ndarray, rows: range, values: np.ndarray) -> None:
        self.table[envs // LANES, rows.start : rows.stop, envs % LANES] = values

    def observations(self, envs: np.ndarray) -> np.ndarray:
        return self.read(envs, self.compiled.observation_rows).astype(np.float32, order="C")

    def states(self, envs: np.ndarray) -> np.ndarray:
        return self.read(envs, self.compiled.state_rows)

    def set_states(self, envs: np.ndarray, state: Any) -> None:
        """Give `envs` one state for all, or one each."""
        self.write(envs, self.compiled.state_rows, self.checked_states(state, len(envs)))
        kernels.refresh_envs(self.plan, self.table, envs)

    def checked_states(self, state: Any, count: int) -> np.ndarray:
        states, size = np.asarray(state), self.task.state_size
        if states.dtype.kind not in "fiu":
            raise TypeError(f"state must be real numbers, got {state!r}")
        if states.shape not in ((size,), (count, size)):
            raise ValueError(f"state must have {size} values for each env, got shape {states.shape}")
        if not (np.abs(states) < 1e9).all():
            raise ValueError(f"state must be finite and below 1e9 in size, got {state}")
        return states


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Rows that start on a cache line load in half the time."""
    size = math.prod(shape)
    padded = np.zeros(size + 8)
    offset = -padded.ctypes.data % 64 // 8
    return padded[offset : offset + size].reshape(shape)
