"""What a task's start, dynamics, score and readings do to the rows of a block."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from pendulum_envs.engine import layout
from pendulum_envs.engine.layout import (
    ACTION,
    HEIGHT,
    PAUSED,
    RETURN,
    REWARD,
    STEP,
    TERMINATED,
    TICK,
    TRUNCATED,
)
from pendulum_envs.engine.machine_code import address_of
from pendulum_envs.engine.traced_task import (
    TracedTask,
    cells,
    check_sizes,
    fingerprint,
    is_built_in,
    live_constants,
)
from pendulum_envs.engine.tracing import BLOCK, CONSTANTS, EXTRA, Cell, Symbol
from pendulum_envs.physics.arithmetic import Vector, clip, where
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.building import argument_names
from pendulum_envs.tasks.observations import measured

Stores = dict[Cell, Any]
Compiled = TypeVar("Compiled")


def following(rows: range, count: int) -> range:
    """The next `count` rows after these."""
    return range(rows.stop, rows.stop + count)


def without(task: Task, names: tuple[str, ...]) -> Task:
    """With these constants plainly 0, so that tracing leaves their terms out."""
    return task.with_values(**dict.fromkeys(names, 0.0))


def are_zero(task: Task, names: tuple[str, ...]) -> Any:
    """Whether all the numbers of these constants are 0. For symbols, the answer is a symbol."""
    numbers: list[Any] = []
    for name in names:
        value = getattr(task, name)
        numbers += value if isinstance(value, tuple) else [value]
    return sum(abs(number) for number in numbers) == 0


class EnvPrograms:
    """A task as machine code. Paused lanes keep their state, so one lane can end or restart alone."""

    def __init__(self, task: Task) -> None:
        self.traced = TracedTask(task, live_constants(task), layout.FIRST_TASK_CONSTANT)
        self._task = self.traced.task
        self._graph = self.traced.graph
        self.frames = task.frame_stack if task.observation == "pixels" else 1
        self._frame_size = len(task.observed())
        n_measured = self._frame_size - len(task.exact_readings())
        self.action_rows = range(ACTION, ACTION + task.n_motors)
        self.state_rows = following(self.action_rows, task.state_size)
        self.observation_rows = following(self.state_rows, self.frames * self._frame_size)
        self.noise_rows = following(self.observation_rows, task.n_start_noises)
        self.sensor_rows = following(self.noise_rows, task.sensors)
        self._rig_noise_rows = range(layout.OBSERVATION_NOISE, layout.OBSERVATION_NOISE + n_measured)
        self.in_force_rows = dict(self.traced.rows)  # an automatic constant gets other rows, for its value

        plan = np.zeros(1, layout.PLAN)
        plan["start"] = self._compile(self._start())
        plan["begin"] = self._compile(self._begin())
        plan["score"] = self._compile(self._score())
        plan["measure"] = self._compile(self._measure())
        plan["push"] = self._compile(self._push())
        for variant, zeros in enumerate((*task.often_zero, ())):
            plan["substep"][0, variant] = self._compile(self._substep(variant, zeros))
        plan["prepare"] = address_of(self.traced.preparation(self._derived_constants()))
        plan["motors"] = task.n_motors
        plan["levels"] = task.discrete_actions or 0
        plan["repeat"] = task.action_repeat
        plan["links"] = len(task.resting_pose.angles)
        plan["observation_row"] = self.observation_rows.start
        plan["noise_row"] = self.noise_rows.start
        plan["sensor_row"] = self.sensor_rows.start
        plan["command_row"] = self._rig_noise_rows.stop
        self.plan = plan

    def _compile(self, stores: Stores) -> int:
        return address_of(self.traced.program(stores))

    def kept_rows(self) -> tuple[range, range, range]:
        """The rows that carry an episode from one step to the next."""
        return self.action_rows, self.state_rows, self.observation_rows

    def _row(self, row: int) -> Symbol:
        return self._graph.read(BLOCK, row)

    def _rows(self, rows: range) -> list[Symbol]:
        return self._graph.read_all(BLOCK, rows)

    def _start(self) -> Stores:
        state = self._unless(self._row(PAUSED), self._task.start(self._rows(self.noise_rows)))
        stores = cells(BLOCK, self.state_rows, state) | self._show(state)
        newest_frame = self.observation_rows[-self._frame_size :]
        for place, row in enumerate(self.observation_rows[: -self._frame_size]):
            newest = stores[BLOCK, newest_frame[place % self._frame_size]]
            stores[BLOCK, row] = where(
                self._row(STEP) == 0, newest, self._row(row)
            )  # the first fills the stack
        return stores

    def _begin(self) -> Stores:
        """Before a step: clip the actions, move the frames back by one, and count the call."""
        clipped = [clip(action, 1.0) for action in self._rows(self.action_rows)]
        older = self.observation_rows[: -self._frame_size]
        newer = self.observation_rows[self._frame_size :]
        stores = cells(BLOCK, self.action_rows, clipped)
        stores |= cells(BLOCK, older, self._rows(newer))
        return stores | cells(BLOCK, (REWARD, PAUSED, STEP), (0.0, 0.0, self._row(STEP) + 1.0))

    def _substep(self, variant: int, zeros: tuple[str, ...]) -> Stores:
        done = self._graph.count() >= self._graph.read(CONSTANTS, layout.SUBSTEPS + variant)
        moved = without(self._task, zeros).substep(self._rows(self.state_rows), self._rows(self.action_rows))
        return cells(BLOCK, self.state_rows, self._unless(self._row(PAUSED) | done, moved))

    def _score(self) -> Stores:
        task = self._task
        paused = self._row(PAUSED)
        reward = where(
            paused, 0.0, task.reward_for(self._rows(self.state_rows), self._rows(self.action_rows))
        )
        terminated = self._graph.symbol(task.terminated(self._rows(self.state_rows))) != 0
        tick = self._row(TICK) + 1.0 - paused
        out_of_time = tick >= self._graph.read(CONSTANTS, layout.MAX_TICKS)
        outcome = {
            REWARD: self._row(REWARD) + reward,
            RETURN: self._row(RETURN) + reward,
            TICK: tick,
            TERMINATED: terminated,
            TRUNCATED: out_of_time | (self._row(STEP) >= self._graph.read(CONSTANTS, layout.MAX_STEPS)),
            PAUSED: paused | out_of_time | terminated,
        }
        return cells(BLOCK, outcome, list(outcome.values())) | self._show(self._rows(self.state_rows))

    def _measure(self) -> Stores:
        task = self._task
        if task.observation == "pixels":
            return {}
        rows = self.observation_rows[: len(self._rig_noise_rows)]
        rule = task.rules()["encoder_step"]
        draws = self._graph.read_all(EXTRA, self._rig_noise_rows)
        channels = (channel for channel, _ in task.observe(self._rows(self.state_rows), [0.0] * task.sensors))
        readings = zip(channels, self._rows(rows), strict=True)
        spreads = rule.numbers(task.observation_noise)
        steps = rule.numbers(task.encoder_step)
        return cells(BLOCK, rows, list(map(measured, readings, spreads, draws, steps)))

    def _push(self) -> Stores:
        link, spin = self._graph.read_all(EXTRA, (layout.PUSH_LINK, layout.PUSH_SPIN))
        pushed = self._task.pushed(self._rows(self.state_rows), link, spin)
        return cells(BLOCK, self.state_rows, self._unless(spin == 0, pushed))

    def _derived_constants(self) -> Stores:
        """The constants that the kernels read, and the automatic ones for users to read."""
        task = self._task
        by_row = {
            layout.DELAY: task.action_delay,
            layout.PUSH_SIZE: task.pushes,
            layout.PUSH_CHANCE: task.dt / task.push_interval,
        }
        substeps_left = task.substeps
        for variant, zeros in enumerate((*task.often_zero, ())):  # each lane takes the first that fits it
            fits = are_zero(task, zeros)
            by_row[layout.SUBSTEPS + variant] = where(fits, substeps_left, 0.0)
            substeps_left = where(fits, 0.0, substeps_left)
        for name, rule in self.traced.rules.items():
            if rule.automatic:
                self.in_force_rows[name] = self.traced.add_rows(rule.size or 1)
                by_row |= zip(self.in_force_rows[name], rule.numbers(getattr(task, name)), strict=True)
        return cells(CONSTANTS, by_row, list(by_row.values()))

    def _unless(self, kept: Symbol, proposed: Vector) -> Vector:
        """The proposed state, but the present one in the lanes where `kept` holds."""
        return [where(kept, old, new) for old, new in zip(self._rows(self.state_rows), proposed, strict=True)]

    def _show(self, state: Vector) -> Stores:
        """The newest frame of the observation, and the height."""
        readings = self._task.observe(list(state), self._rows(self.sensor_rows)) + self._task.exact_readings()
        # Zero times the state is NaN once any of it is not finite, so the kernels watch the height alone.
        height = self._task.height(list(state)) + 0.0 * sum(state)
        newest = self.observation_rows[-self._frame_size :]
        return cells(BLOCK, newest, [value for _, value in readings]) | {(BLOCK, HEIGHT): height}


class _Request:
    """Equal for tasks that can share their programs: ours whatever their constants; a user's if alike."""

    def __init__(self, task: Task, *extra: Hashable) -> None:
        constants = task.constants() if is_built_in(task) else {}
        settings = [getattr(task, name) for name in argument_names(task) if name not in constants]
        behaviour = None if is_built_in(task) else fingerprint(task)  # it may read globals that have changed
        self.task = task
        self.extra = extra
        self._key = (type(task), repr(settings), behaviour, extra)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Request) and self._key == other._key


@functools.lru_cache(maxsize=256)
def _build(kind: Callable[..., Any], request: _Request) -> Any:
    return kind(request.task, *request.extra)


def compiled(kind: Callable[..., Compiled], task: Task, *extra: Hashable) -> Compiled:
    """`kind(task, *extra)`, or an earlier one that serves as well."""
    check_sizes(task)
    return _build(kind, _Request(task, *extra))
