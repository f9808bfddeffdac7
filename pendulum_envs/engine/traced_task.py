"""A task whose constants are symbols, so that one piece of machine code serves all their values."""

import pickle
import random
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from pendulum_envs.engine.arrays import Library
from pendulum_envs.engine.tracing import (
    BLOCK,
    CONSTANTS,
    WITH_CONSTANTS,
    WITH_STATE,
    Cell,
    Graph,
    Program,
    Symbol,
)
from pendulum_envs.physics.arithmetic import Vector
from pendulum_envs.tasks.base import Task

_PURITY_TRIES = 3


class TracedTask:
    """The constants `names` are rows of a table, from `first_row` on. What is derived from them follows."""

    def __init__(self, task: Task, names: Collection[str], first_row: int = 0) -> None:
        self.graph, self.n_rows = Graph(), first_row
        self.rules = {name: rule for name, rule in task.constants().items() if name in names}
        self.rows = {name: self.add_rows(rule.size or 1) for name, rule in self.rules.items()}
        symbols = {
            name: rule.value(self.graph.read_all(CONSTANTS, self.rows[name]))
            for name, rule in self.rules.items()
        }
        self.task = task.with_values(**symbols).settled()
        self._derived: dict[int, Cell] = {}

    def add_rows(self, count: int) -> range:
        self.n_rows += count
        return range(self.n_rows - count, self.n_rows)

    def kept_in(self, value: Symbol) -> Cell:
        if value.place not in self._derived:
            self._derived[value.place] = CONSTANTS, self.add_rows(1).start
        return self._derived[value.place]

    def program(self, stores: dict[Cell, Any]) -> Program:
        return self.graph.program(stores, WITH_STATE, self.kept_in)

    def preparation(self, stores: dict[Cell, Any]) -> Program:
        """Works out all that the programs so far need of the constants alone, and `stores` too."""
        derived = {cell: Symbol(self.graph, place) for place, cell in self._derived.items()}
        return self.graph.program(derived | stores, WITH_CONSTANTS)

    def numbers(self, task: Task) -> dict[int, float]:
        """This task's constants by row, with NaN for None."""
        return {
            row: np.nan if number is None else float(number)
            for name, rule in self.rules.items()
            for row, number in zip(self.rows[name], rule.numbers(getattr(task, name)), strict=True)
        }


def cells(table: int, rows: Iterable[int], values: Vector) -> dict[Cell, Any]:
    return {(table, row): value for row, value in zip(rows, values, strict=True)}


def checked_state(task: Task, method: str, values: Any) -> Vector:
    if not hasattr(values, "__len__") or len(values) != task.state_size:
        raise ValueError(
            f"{type(task).__name__}.{method} must return {task.state_size} values, got {values!r}"
        )
    return values


def is_built_in(task: Task) -> bool:
    return type(task).__module__.startswith("pendulum_envs.")


def _everything(task: Task, names: Collection[str]) -> tuple[Program, dict[int, float]]:
    """All that a task computes as one program, and the constants that it reads."""
    traced = TracedTask(task, names)
    own, size = traced.task, task.state_size
    inputs = traced.graph.read_all(BLOCK, range(max(size + task.n_motors, task.n_start_noises, task.sensors)))
    state, action = inputs[:size], inputs[size : size + task.n_motors]
    results = [
        *checked_state(task, "start", own.start(inputs[: task.n_start_noises])),
        *checked_state(task, "substep", own.substep(list(state), list(action))),
        *own.pushed(list(state), 0.0, inputs[0]),
        *(value for _, value in own.observe(list(state), inputs[: task.sensors]) + own.exact_readings()),
        own.reward_for(list(state), list(action)),
        own.terminated(list(state)),
        own.height(list(state)),
    ]
    return traced.graph.program(cells(BLOCK, range(len(results)), results), WITH_STATE), traced.numbers(task)


def _generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002


def fingerprint(task: Task) -> Program:
    """What a user's task computes. It must be the same each time, or compiling would freeze one outcome."""
    programs, drew = set(), []
    for _ in range(_PURITY_TRIES):
        before = _generators()
        programs.add(_everything(task, ())[0])
        drew.append(before != _generators())
    if len(programs) > 1 or all(drew):
        raise TypeError(
            f"{type(task).__name__} draws random numbers or changes between calls, but a task is compiled "
            "once. Take random numbers from the `noise` of `start` (raise n_start_noises for more), or use "
            "`randomize`; keep what changes in the state"
        )
    return programs.pop()


def _outcomes(program: Program, constants: dict[int, float]) -> np.ndarray:
    reads = [operation[1:] for operation in program.operations if operation[0] == "input"]
    given = {
        (table, row): np.random.default_rng(row).normal(size=16)
        if table == BLOCK
        else np.float64(constants[row])
        for table, row in reads
    }
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_arrays(*Library(np, np.float64).run(program, given).values()))


def live_constants(task: Task) -> list[str]:
    """The constants that can be symbols. A user's task may need some as numbers, as in an `if`."""
    names = list(task.constants())
    if is_built_in(task):
        return names
    expected = _outcomes(*_everything(task, ()))

    def can_be_symbols(chosen: list[str]) -> bool:
        try:
            return np.allclose(_outcomes(*_everything(task, chosen)), expected, rtol=1e-6, equal_nan=True)
        except Exception:  # the same code has just run on numbers
            return False

    if can_be_symbols(names):
        return names
    names = [name for name in names if can_be_symbols([name])]
    return names if can_be_symbols(names) else []
