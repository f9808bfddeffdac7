"""What a task's start, dynamics and score do to the rows of a block."""

import functools
import math
from typing import Any

import numpy as np

from pendulum_envs.engine.kernels import (
    ACTION,
    HEIGHT,
    LANES,
    PAUSED,
    PLAN,
    RETURN,
    REWARD,
    STEP,
    TERMINATED,
    TICK,
    TRUNCATED,
    UNUSED,
)
from pendulum_envs.engine.tracing import Program, Tape
from pendulum_envs.physics.arithmetic import Vector, clip, where
from pendulum_envs.tasks.base import Task


class CompiledTask:
    """A task's programs. Paused lanes keep their state, so one lane can end or restart alone."""

    def __init__(self, task: Task, max_steps: float) -> None:
        self.task, self._max_steps = task, max_steps
        # With action repeat, a limit on steps no longer fixes the episode's duration.
        self._max_ticks = task.duration if task.action_repeat > 1 else math.inf
        self.action_rows = range(ACTION, ACTION + task.n_motors)
        self.state_rows = _following(self.action_rows, task.state_size)
        self.observation_rows = _following(self.state_rows, len(task.observed()))
        self.noise_rows = _following(self.observation_rows, task.n_start_noises)
        self.sensor_rows = _following(self.noise_rows, task.sensors)
        self._programs = [
            Program(body, LANES) for body in (self._start, self._begin, self._substep, self._score)
        ]
        addresses = [address for program in self._programs for address in program.addresses]
        counts = task.substeps, task.action_repeat, task.n_motors, task.discrete_actions or 0
        self.plan = np.array(
            [
                (
                    *addresses,
                    *counts,
                    self.observation_rows.start,
                    self.noise_rows.start,
                    self.sensor_rows.start,
                )
            ],
            PLAN,
        )

    def _start(self, block: Tape) -> None:
        self._show(block, self._move(block, self.task.start(_read(block, self.noise_rows))))

    def _begin(self, block: Tape) -> None:
        actions = _read(block, self.action_rows)
        _write(block, self.action_rows, [clip(action, 1.0) for action in actions])
        block[REWARD], block[PAUSED] = 0.0, block[UNUSED]
        block[STEP] += 1.0

    def _substep(self, block: Tape) -> None:
        self._move(block, self.task.substep(_read(block, self.state_rows), _read(block, self.action_rows)))

    def _score(self, block: Tape) -> None:
        state, paused = _read(block, self.state_rows), block[PAUSED]
        reward = where(paused, 0.0, self.task.reward(state))
        terminated = self.task.terminated(state)
        tick = block[TICK] + 1.0 - paused
        out_of_time = tick > self._max_ticks - 0.5
        self._show(block, state)
        block[REWARD] += reward
        block[RETURN] += reward
        block[TICK], block[TERMINATED] = tick, terminated
        block[TRUNCATED] = out_of_time | (block[STEP] > self._max_steps - 0.5)
        block[PAUSED] = paused | out_of_time | terminated

    def _move(self, block: Tape, proposed: Vector) -> Vector:
        paused = block[PAUSED]
        state = [where(paused, block[row], new) for row, new in zip(self.state_rows, proposed, strict=True)]
        _write(block, self.state_rows, state)
        return state

    def _show(self, block: Tape, state: Vector) -> None:
        # Zero times the state is NaN once any of it is not finite, so the kernels watch the height alone.
        height = self.task.height(state) + 0.0 * sum(state)
        _write(block, self.observation_rows, self.task.observe(state, _read(block, self.sensor_rows)))
        block[HEIGHT] = height


compile_task = functools.lru_cache(maxsize=256)(CompiledTask)


def _following(rows: range, count: int) -> range:
    return range(rows.stop, rows.stop + count)


def _read(block: Tape, rows: range) -> list[Any]:
    return [block[row] for row in rows]


def _write(block: Tape, rows: range, values: Vector) -> None:
    for row, value in zip(rows, values, strict=True):
        block[row] = value
