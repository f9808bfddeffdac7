"""The model on NumPy arrays: the env's own arithmetic, on 16 states at a time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pendulum_envs.engine import model_kernels
from pendulum_envs.engine.dynamics import Dynamics
from pendulum_envs.engine.layout import LANES, blocks_for, new_table
from pendulum_envs.engine.machine_code import address_of
from pendulum_envs.engine.programs import are_zero, compiled, following
from pendulum_envs.engine.threads import run_in_parts, threads_for
from pendulum_envs.engine.traced_task import cells, live_constants
from pendulum_envs.engine.tracing import BLOCK, WITH_CONSTANTS, WITH_DIRECTION, Cell, Program, Symbol
from pendulum_envs.tasks.base import Task


class _Programs:
    """A substep, and either the reward or what the substep does to each direction."""

    def __init__(self, task: Task, zeros: tuple[str, ...], derivative: bool) -> None:
        dynamics = Dynamics(task, live_constants(task), zeros)
        self.traced = dynamics.traced
        self.sizes = (task.state_size, task.n_motors)
        self.n_rows = dynamics.reward_rows.stop
        programs = self._with_derivative(dynamics) if derivative else (dynamics.substep(), dynamics.reward())
        self.addresses = np.array([address_of(program) for program in programs])
        self.prepare = address_of(self.traced.preparation({}))

    def _with_derivative(self, dynamics: Dynamics) -> tuple[Program, ...]:
        """The substep leaves in further rows all that the directions have in common."""
        traced = dynamics.traced
        moved_rows = following(dynamics.reward_rows, len(dynamics.state_rows))
        stores = cells(BLOCK, moved_rows, dynamics.moved)
        kept: dict[int, Cell] = {}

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
        model_kernels.prepare(self.programs.prepare, self.constants)

    def check_sizes(self, state_size: int, n_motors: int) -> None:
        """A user's code may have changed between making the model and compiling it."""
        if (state_size, n_motors) != self.programs.sizes:
            raise ValueError("the task no longer has the sizes that this model was made with")

    def new_block(self) -> np.ndarray:
        return new_table(1, self.programs.n_rows)[0]


class CompiledModel:
    """Arrays have one leading axis, are float64 and contiguous, and their shapes have been checked."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._substeps = int(task.settled().substeps)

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
        bound = self._forward
        count, horizon, motors = actions.shape
        size = starts.shape[1]
        bound.check_sizes(size, motors)
        states = np.empty((count, horizon, size))
        rewards = np.empty((count, horizon))
        code = bound.programs.addresses

        def part(*arrays: np.ndarray) -> bool:
            blocks = new_table(1 + min(horizon, model_kernels.STEPS_AT_ONCE), bound.programs.n_rows)
            return model_kernels.roll_out(code, self._substeps, bound.constants, blocks, *arrays)

        _share_out(part, states.size * self._substeps, starts, actions, states, rewards)
        return states, rewards

    def linearize(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bound = self._derivative
        count, size = states.shape
        motors = actions.shape[1]
        bound.check_sizes(size, motors)
        by_state = np.empty((count, size, size))
        by_action = np.empty((count, size, motors))
        code = bound.programs.addresses
        substeps = self._substeps * self._task.action_repeat

        def part(*arrays: np.ndarray) -> bool:
            directions = new_table(size + motors, size + motors)
            return model_kernels.linearize(
                code, substeps, bound.constants, bound.new_block(), directions, *arrays
            )

        _share_out(part, by_state.size * substeps, states, actions, by_state, by_action)
        return by_state, by_action


def _share_out(part: Callable[..., bool], work: int, *arrays: np.ndarray) -> None:
    """`arrays` are the states, the actions and the results. `part` returns whether all stayed finite."""
    blocks = blocks_for(len(arrays[0]))

    def on_blocks(first: int, last: int) -> bool:
        return part(*(array[first * LANES : last * LANES] for array in arrays))

    threads = threads_for(work, blocks)
    finite = part(*arrays) if threads == 1 else all(run_in_parts(on_blocks, blocks, threads))
    if finite:
        return
    for name, array in zip(("states", "actions"), arrays, strict=False):
        if not np.isfinite(array).all():
            raise ValueError(f"the {name} must be finite")
    raise FloatingPointError("a state is no longer finite: these constants or states need more `substeps`")
