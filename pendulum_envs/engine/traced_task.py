"""A task whose constants are symbols, so that one piece of machine code serves all their values."""

import pickle
import random
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from pendulum_envs.checks import check_count
from pendulum_envs.engine.arrays import Library
from pendulum_envs.engine.layout import VARIANTS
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
        self.graph = Graph()
        self.n_rows = first_row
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
        """The cell of a value that follows from the constants alone, and so is worked out once."""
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


def check_sizes(task: Task) -> None:
    """The tables are laid out by these sizes, and the kernels trust them."""
    name = type(task).__name__
    check_count(f"{name}.state_size", task.state_size)
    check_count(f"{name}.n_motors", task.n_motors, low=0)
    check_count(f"{name}.n_start_noises", task.n_start_noises, low=0)
    check_count("sensors", task.sensors, low=0)
    check_count("frame_stack", task.frame_stack)
    check_count(f"the length of {name}.often_zero", len(task.often_zero), low=0, high=VARIANTS - 1)


def _everything(task: Task, names: Collection[str]) -> tuple[Program, dict[int, float]]:
    """All that a task computes as one program, and the constants that it reads."""
    traced = TracedTask(task, names)
    symbolic = traced.task
    size = task.state_size
    inputs = traced.graph.read_all(BLOCK, range(max(size + task.n_motors, task.n_start_noises, task.sensors)))
    state = inputs[:size]
    action = inputs[size : size + task.n_motors]
    # Each method gets lists of its own, since it may change them.
    results = [
        *checked_state(task, "start", symbolic.start(inputs[: task.n_start_noises])),
        *checked_state(task, "substep", symbolic.substep(list(state), list(action))),
        *symbolic.pushed(list(state), 0.0, inputs[0]),
        *(value for _, value in symbolic.observe(list(state), inputs[: task.sensors])),
        *(value for _, value in symbolic.exact_readings()),
        symbolic.reward_for(list(state), list(action)),
        symbolic.terminated(list(state)),
        symbolic.height(list(state)),
    ]
    return traced.graph.program(cells(BLOCK, range(len(results)), results), WITH_STATE), traced.numbers(task)


def _generators() -> bytes:
    """The states of NumPy's and Python's global random generators."""
    return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002


def fingerprint(task: Task) -> Program:
    """What a user's task computes. It must be the same each time, or compiling would freeze one outcome."""
    programs = set()
    drew = []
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
    """What a program computes on some fixed random inputs."""
    given: dict[Cell, Any] = {}
    for name, *cell in program.operations:
        if name == "input":
            table, row = cell
            if table == BLOCK:
                given[table, row] = np.random.default_rng(row).normal(size=16)
            else:
                given[table, row] = np.float64(constants[row])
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
