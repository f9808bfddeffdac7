"""Each env's constants: a table beside the state, to be read, assigned and drawn at random."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from pendulum_envs.checks import check_choice
from pendulum_envs.engine.layout import LANES, new_table
from pendulum_envs.engine.programs import EnvPrograms
from pendulum_envs.engine.traced_task import is_built_in
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.building import plain

Ranges = dict[str, tuple[Any, Any]]


def checked_ranges(task: Task, randomize: Any) -> Ranges:
    """`{name: (low, high)}`, where each end is a value that the argument itself could take."""
    if not isinstance(randomize, Mapping | None):
        raise TypeError(f"randomize must be a dict of (low, high) by constant, got {randomize!r}")
    rules, ranges = task.constants(), {name: plain(ends) for name, ends in (randomize or {}).items()}
    for name, ends in ranges.items():
        check_choice("each name in randomize", name, rules)
        if not (isinstance(ends, tuple) and len(ends) == 2) or None in ends:
            raise TypeError(f"randomize needs (low, high) for {name}, got {ends!r}")
        for end in ends:
            dataclasses.replace(task, **{name: end})
        low, high = map(rules[name].numbers, ends)
        if np.greater(low, high).any():
            raise ValueError(f"randomize needs low <= high for {name}, got {ends}")
    return ranges


class Constants:
    """One block while the envs share them. `task` is right but for the `varied` ones."""

    def __init__(self, programs: EnvPrograms, task: Task, n_envs: int) -> None:
        self.task, self._n_blocks = task, -(-n_envs // LANES)
        self.rules, self._rows = programs.traced.rules, programs.traced.rows
        self._in_force_rows = programs.in_force_rows
        self.varied: set[str] = set()
        self.table = new_table(1, programs.traced.n_rows)
        for row, number in programs.traced.numbers(task).items():
            self.table[:, row] = number

    def _cells(self, rows: range, envs: np.ndarray) -> tuple[Any, ...]:
        return envs // LANES % len(self.table), slice(rows.start, rows.stop), envs % LANES

    def in_force(self, name: str, envs: np.ndarray) -> np.ndarray:
        """A row for each env."""
        if name in self.rules:
            return self.table[self._cells(self._in_force_rows[name], envs)]
        numbers = self.task.constants()[name].numbers(getattr(self.task.settled(), name))
        return np.tile(np.array(numbers, float), (len(envs), 1))

    def given(self, name: str, envs: np.ndarray) -> np.ndarray:
        """Likewise, with NaN where it is automatic."""
        return self.table[self._cells(self._rows[name], envs)]

    def as_argument(self, name: str, numbers: np.ndarray) -> Any:
        rule = self.rules[name]
        whole = rule.step == 1 and (numbers % 1 == 0).all()
        return (
            None if np.isnan(numbers).all() else rule.value(plain(numbers.astype(int) if whole else numbers))
        )

    def task_of(self, env: int) -> Task:
        own = {name: self.as_argument(name, self.given(name, np.array([env]))[0]) for name in self.varied}
        return self.task.with_values(**own) if own else self.task

    def share(self, task: Task, name: str) -> None:
        """Give every env the value that `task` has."""
        numbers = np.array(self.rules[name].numbers(getattr(task, name)), float)
        self.table[:, self._rows[name].start : self._rows[name].stop] = numbers[:, None]
        self.task = task

    def check(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> None:
        """Check the rows with the least, the greatest and the least whole values, as arguments are."""
        self.check_can_vary(name)
        rule, unset = self.rules[name], np.isnan(numbers)
        unevenness = (numbers - rule.low) % rule.step if rule.step else 0 * numbers
        keys = np.where(unset, -np.inf, [numbers, -numbers, unevenness]).reshape(3, -1)
        for place in np.unique(keys.argmax(axis=1) // numbers.shape[1]).tolist() if len(envs) else ():
            value = self.as_argument(name, numbers[place])
            if is_built_in(self.task):  # whose constants have no checks beyond their rules
                rule.check(name, value)
            else:
                dataclasses.replace(self.task_of(envs[place]), **{name: value})

    def check_can_vary(self, name: str) -> None:
        if name not in self.rules:
            raise ValueError(
                f"{name} cannot be random or differ between envs: "
                + (
                    "the task uses it as a plain number, in an `if` or a `math` function"
                    if name in self.task.constants()
                    else "it is a setting of the whole batch"
                )
            )

    def vary(self, name: str) -> None:
        if len(self.table) < self._n_blocks:
            shared, self.table = self.table, new_table(self._n_blocks, self.table.shape[1])
            self.table[:] = shared
        self.varied.add(name)

    def write(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> None:
        self.vary(name)
        self.table[self._cells(self._rows[name], envs)] = numbers

    def draws(self, ranges: Ranges) -> np.ndarray:
        """As `kernels.clear_envs` takes them."""
        rows = [
            (row, low, high, self.rules[name].step)
            for name, ends in ranges.items()
            for row, low, high in zip(self._rows[name], *map(self.rules[name].numbers, ends), strict=True)
        ]
        return np.array(rows, float).reshape(-1, 4)
