"""The model on NumPy arrays: the env's own arithmetic, on 16 states at a time."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pendulum_envs.engine.dynamics import Dynamics
from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.layout import LANES, new_table, run
from pendulum_envs.engine.machine_code import address_of
from pendulum_envs.engine.programs import are_zero, compiled, following
from pendulum_envs.engine.threads import run_in_parts, threads_for
from pendulum_envs.engine.traced_task import cells, live_constants
from pendulum_envs.engine.tracing import BLOCK, WITH_CONSTANTS, WITH_DIRECTION, Cell, Program, Symbol
from pendulum_envs.tasks.base import Task


@kernel
def _prepare(code: int, constants: np.ndarray) -> None:
    run(code, constants, constants, constants, 0.0)


@functools.partial(kernel, forceinline=True)
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    if count == LANES:  # a known length unrolls
        for lane in range(LANES):
            target[lane] = source[lane]
    else:
        for lane in range(count):
            target[lane] = source[lane]


@functools.partial(kernel, forceinline=True)
def _load(values: np.ndarray, rows: np.ndarray) -> None:
    """From a row for each lane."""
    for row in range(values.shape[1]):
        _copy(values[:, row], rows[row], len(values))


@functools.partial(kernel, forceinline=True)
def _store(rows: np.ndarray, values: np.ndarray) -> None:
    for row in range(values.shape[1]):
        _copy(rows[row], values[:, row], len(values))


@kernel
def _are_finite(rows: np.ndarray, count: int) -> bool:
    finite = True
    for row in range(len(rows)):
        for lane in range(count):
            finite &= abs(rows[row, lane]) < math.inf
    return finite


@kernel
def _roll_out(
    code: np.ndarray,
    substeps: int,
    constants: np.ndarray,
    block: np.ndarray,
    starts: np.ndarray,
    actions: np.ndarray,
    states: np.ndarray,
    rewards: np.ndarray,
) -> bool:
    substep, reward, size, horizon, finite = code[0], code[1], starts.shape[1], actions.shape[1], True
    reward_row = size + actions.shape[2]
    for first in range(0, len(starts), LANES):
        last = min(first + LANES, len(starts))
        _load(starts[first:last], block)
        _load(actions[first:last, 0], block[size:])
        for t in range(horizon):
            for _ in range(substeps):
                run(substep, block, constants, block, 0.0)
            run(reward, block, constants, block, 0.0)
            if t + 1 < horizon:  # early: a vector load stalls on scalar stores that are still under way
                _load(actions[first:last, t + 1], block[size:])
            _store(block, states[first:last, t])
            _copy(block[reward_row], rewards[first:last, t], last - first)
        finite &= _are_finite(block[:size], last - first)  # a start that was not finite shows here too
        for lane in range(first, last):
            finite &= _are_finite(actions[lane].T, horizon)
    return finite


@kernel
def _linearize(
    code: np.ndarray,
    substeps: int,
    constants: np.ndarray,
    block: np.ndarray,
    directions: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    by_state: np.ndarray,
    by_action: np.ndarray,
) -> bool:
    """Each input is one direction, which is carried through the substeps beside the state."""
    substep, carry, size, n_inputs, finite = code[0], code[1:], states.shape[1], len(directions), True
    moved = block[n_inputs + 1 :]
    for first in range(0, len(states), LANES):
        last = min(first + LANES, len(states))
        _load(states[first:last], block)
        _load(actions[first:last], block[size:])
        finite &= _are_finite(block[:n_inputs], last - first)
        for column in range(n_inputs):
            for row in range(n_inputs):
                for lane in range(LANES):
                    directions[column, row, lane] = row == column
        for _ in range(substeps):
            run(substep, block, constants, block, 0.0)
            for column in range(n_inputs):
                run(carry[column], block, constants, directions[column], 0.0)
            for row in range(size):
                for lane in range(LANES):
                    block[row, lane] = moved[row, lane]
        finite &= _are_finite(block[:size], last - first)
        for column in range(n_inputs):
            target, place = (by_state, column) if column < size else (by_action, column - size)
            _store(directions[column], target[first:last, :, place])
    return finite


class _Programs:
    """A substep, and either the reward or what the substep does to each direction."""

    def __init__(self, task: Task, zeros: tuple[str, ...], derivative: bool) -> None:
        dynamics = Dynamics(task, live_constants(task), zeros)
        traced, self.n_rows = dynamics.traced, dynamics.reward_rows.stop
        programs = self._with_derivative(dynamics) if derivative else (dynamics.substep(), dynamics.reward())
        self.traced, self.addresses = traced, np.array([address_of(program) for program in programs])
        self.prepare = address_of(traced.preparation({}))

    def _with_derivative(self, dynamics: Dynamics) -> tuple[Program, ...]:
        """The substep leaves in further rows all that the directions have in common."""
        traced, moved_rows = dynamics.traced, following(dynamics.reward_rows, len(dynamics.moved))
        stores, kept = cells(BLOCK, moved_rows, dynamics.moved), dict[int, Cell]()

        def kept_in(value: Symbol) -> Cell:
            if traced.graph.levels[value.place] == WITH_CONSTANTS:
                return traced.kept_in(value)
            if value.place not in kept:
                kept[value.place] = BLOCK, moved_rows.start + len(stores)
                stores[kept[value.place]] = value
            return kept[value.place]

        @functools.cache
        def carry(rows: frozenset[int]) -> Program:
            reached = {cell: slope for cell, slope in dynamics.slopes(rows).items() if cell[1] in rows}
            return traced.graph.program(reached, WITH_DIRECTION, kept_in)

        carries = [carry(dynamics.reach(column)) for column in dynamics.input_rows]
        self.n_rows += len(stores)
        return traced.program(stores), *carries


class _Bound:
    """Programs with one task's constants."""

    def __init__(self, task: Task, derivative: bool) -> None:
        zeros = next(names for names in (*task.often_zero, ()) if are_zero(task, names))
        self.programs = compiled(_Programs, task, zeros, derivative)
        self.constants = new_table(1, max(1, self.programs.traced.n_rows))[0]
        for row, number in self.programs.traced.numbers(task).items():
            self.constants[row] = number
        _prepare(self.programs.prepare, self.constants)

    def new_block(self) -> np.ndarray:
        return new_table(1, self.programs.n_rows)[0]


class CompiledModel:
    """Arrays have one leading axis, are float64 and contiguous, and their shapes have been checked."""

    def __init__(self, task: Task) -> None:
        self._task, self._substeps = task, int(task.settled().substeps)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel, (self._task,)  # addresses mean nothing to another process

    @functools.cached_property
    def _forward(self) -> _Bound:
        return _Bound(self._task, derivative=False)

    @functools.cached_property
    def _derivative(self) -> _Bound:
        return _Bound(self._task, derivative=True)

    def rollout(self, starts: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With an action for each step of the physics."""
        bound, (count, horizon, _), size = self._forward, actions.shape, starts.shape[1]
        states, rewards = np.empty((count, horizon, size)), np.empty((count, horizon))
        code = bound.programs.addresses, self._substeps

        def part(*arrays: np.ndarray) -> bool:
            return _roll_out(*code, bound.constants, bound.new_block(), *arrays)

        _share_out(part, states.size * self._substeps, starts, actions, states, rewards)
        return states, rewards

    def linearize(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bound, (count, size), motors = self._derivative, states.shape, actions.shape[1]
        by_state, by_action = np.empty((count, size, size)), np.empty((count, size, motors))
        code = bound.programs.addresses, self._substeps * self._task.action_repeat

        def part(*arrays: np.ndarray) -> bool:
            directions = new_table(size + motors, size + motors)
            return _linearize(*code, bound.constants, bound.new_block(), directions, *arrays)

        _share_out(part, by_state.size * code[1], states, actions, by_state, by_action)
        return by_state, by_action


def _share_out(part: Callable[..., bool], work: int, *arrays: np.ndarray) -> None:
    """`arrays` are the states, the actions and the results. `part` returns whether all stayed finite."""
    blocks = -(-len(arrays[0]) // LANES)

    def on_blocks(first: int, last: int) -> bool:
        return part(*(array[first * LANES : last * LANES] for array in arrays))

    threads = threads_for(work, blocks)
    if part(*arrays) if threads == 1 else all(run_in_parts(on_blocks, blocks, threads)):
        return
    for name, array in zip(("states", "actions"), arrays, strict=False):
        if not np.isfinite(array).all():
            raise ValueError(f"the {name} must be finite")
    raise FloatingPointError("a state is no longer finite: these constants or states need more `substeps`")
