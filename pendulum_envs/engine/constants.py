"""Each env's constants: a table beside the state, to be read, assigned and drawn at random."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from pendulum_envs.checks import check_choice
from pendulum_envs.engine.layout import LANES, blocks_for, new_table
from pendulum_envs.engine.programs import EnvPrograms
from pendulum_envs.engine.traced_task import is_built_in
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.building import plain

Ranges = dict[str, tuple[Any, Any]]


def checked_ranges(task: Task, randomize: Any) -> Ranges:
    """`{name: (low, high)}`, where each end is a value that the argument itself could take."""
    if not isinstance(randomize, Mapping | None):
        raise TypeError(f"randomize must be a dict of (low, high) by constant, got {randomize!r}")
    rules = task.constants()
    ranges = {name: plain(ends) for name, ends in (randomize or {}).items()}
    for name, ends in ranges.items():
        check_choice("each name in randomize", name, rules)
        if not (isinstance(ends, tuple) and len(ends) == 2) or None in ends:
            raise TypeError(f"randomize needs (low, high) for {name}, got {ends!r}")
        for end in ends:
            dataclasses.replace(task, **{name: end})  # which checks the value
        low, high = map(rules[name].numbers, ends)
        if np.greater(low, high).any():
            raise ValueError(f"randomize needs low <= high for {name}, got {ends}")
    return ranges


class Constants:
    """The table has one block until a constant is `varied`: made random, or set for some of the envs.

    `task` has the values of all other constants.
    """

    def __init__(self, programs: EnvPrograms, task: Task, n_envs: int) -> None:
        self.task = task
        self._n_blocks = blocks_for(n_envs)
        self.rules = programs.traced.rules
        self._rows = programs.traced.rows
        self._in_force_rows = programs.in_force_rows
        self.varied: set[str] = set()
        self.table = new_table(1, programs.traced.n_rows)
        for row, number in programs.traced.numbers(task).items():
            self.table[:, row] = number

    def _cells(self, rows: range, envs: np.ndarray) -> tuple[Any, ...]:
        return envs // LANES % len(self.table), slice(rows.start, rows.stop), envs % LANES

    def in_force(self, name: str, envs: np.ndarray) -> np.ndarray:
        """The values that the dynamics use, a row for each env."""
        if name in self.rules:
            return self.table[self._cells(self._in_force_rows[name], envs)]
        numbers = self.task.constants()[name].numbers(getattr(self.task.settled(), name))
        return np.tile(np.array(numbers, float), (len(envs), 1))

    def given(self, name: str, envs: np.ndarray) -> np.ndarray:
        """The values as they were given, a row for each env, with NaN where they are automatic."""
        return self.table[self._cells(self._rows[name], envs)]

    def as_argument(self, name: str, numbers: np.ndarray) -> Any:
        """One env's row as a task takes it."""
        if np.isnan(numbers).all():
            return None
        rule = self.rules[name]
        if rule.step == 1 and (numbers % 1 == 0).all():
            numbers = numbers.astype(int)
        return rule.value(plain(numbers))

    def task_of(self, env: int) -> Task:
        values = {name: self.as_argument(name, self.given(name, np.array([env]))[0]) for name in self.varied}
        return self.task.with_values(**values) if values else self.task

    def share(self, task: Task, name: str) -> None:
        """Give every env the value that `task` has."""
        numbers = np.array(self.rules[name].numbers(getattr(task, name)), float)
        self.table[:, self._rows[name].start : self._rows[name].stop] = numbers[:, None]
        self.task = task

    def check(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> None:
        """Check the rows with the least, the greatest and the least whole values, as arguments are."""
        self.check_can_vary(name)
        if not len(envs):
            return
        rule = self.rules[name]
        off_the_grid = (numbers - rule.low) % rule.step if rule.step else 0 * numbers
        extremes = np.where(np.isnan(numbers), -np.inf, [numbers, -numbers, off_the_grid]).reshape(3, -1)
        for place in np.unique(extremes.argmax(axis=1) // numbers.shape[1]).tolist():
            value = self.as_argument(name, numbers[place])
            if is_built_in(self.task):  # whose constants have no checks beyond their rules
                rule.check(name, value)
            else:
                dataclasses.replace(self.task_of(envs[place]), **{name: value})

    def check_can_vary(self, name: str) -> None:
        if name in self.rules:
            return
        if name in self.task.constants():
            reason = "the task uses it as a plain number, in an `if` or a `math` function"
        else:
            reason = "it is a setting of the whole batch"
        raise ValueError(f"{name} cannot be random or differ between envs: {reason}")

    def vary(self, name: str) -> None:
        """Let a constant differ between the envs. This may replace the table."""
        if len(self.table) < self._n_blocks:
            shared = self.table
            self.table = new_table(self._n_blocks, shared.shape[1])
            self.table[:] = shared
        self.varied.add(name)

    def write(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> None:
        self.vary(name)
        self.table[self._cells(self._rows[name], envs)] = numbers

    def draws(self, ranges: Ranges) -> np.ndarray:
        """As `kernels.clear_envs` takes them."""
        rows = []
        for name, ends in ranges.items():
            rule = self.rules[name]
            lows, highs = map(rule.numbers, ends)
            for row, low, high in zip(self._rows[name], lows, highs, strict=True):
                rows.append((row, low, high, rule.step))
        return np.array(rows, float).reshape(-1, 4)
