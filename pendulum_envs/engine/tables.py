"""The tables of a batch and the plan that points at them, as its constants and settings change."""

import math
import weakref
from collections.abc import Collection
from typing import Any

import numpy as np

from pendulum_envs.checks import check_count
from pendulum_envs.engine import kernels, layout
from pendulum_envs.engine.constants import Constants, Ranges, checked_ranges
from pendulum_envs.engine.layout import blocks_for, new_table
from pendulum_envs.engine.programs import EnvPrograms, compiled
from pendulum_envs.engine.threads import threads_for
from pendulum_envs.engine.traced_task import fingerprint, is_built_in
from pendulum_envs.tasks.base import STARTING, Task
from pendulum_envs.tasks.building import changed_from_default, check_takes_effect, reassigned

MAX_ENVS = 2**24
_MEASURING = ("observation_noise", "encoder_step")
RIG_OPTIONS = ("action_delay", "pushes", *_MEASURING)


def _shape(task: Task) -> Any:
    """What the spaces and the tables depend on."""
    observed = [(channel.name, channel.bound) for channel in task.observed()]
    frames = task.frame_shape if task.observation == "pixels" else None
    return task.state_size, task.n_motors, task.discrete_actions, observed, frames


class Tables:
    """For `n_envs` copies of a task. `envs` is always an array of their numbers."""

    def __init__(self, task: Task, n_envs: int, randomize: Any = None) -> None:
        check_count("num_envs", n_envs, high=MAX_ENVS)
        self.n_envs = n_envs
        self.everyone = np.arange(n_envs)
        self.limits = [math.inf, math.inf]
        self.ranges: Ranges = {}
        self.rules = task.constants()
        self._programs = compiled(EnvPrograms, task)
        self._constants = Constants(self._programs, task, n_envs)
        self._table = new_table(blocks_for(n_envs), self._programs.sensor_rows.stop)
        self._rig = new_table(len(self._table), 0)
        self._rows = self._programs.kept_rows()
        self._start_unlinked()
        self.randomize(randomize)

    def _start_unlinked(self) -> None:
        self._linked_tables: tuple[np.ndarray, ...] = ()  # the plan has their addresses, so they must live
        self._copies_of_plan: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
        self._rig_options: dict[str, float] = {}  # the largest value of each

    def __getstate__(self) -> dict[str, Any]:
        addresses = ("_programs", "plan", "_linked_tables", "_copies_of_plan")  # of no use to a copy
        return vars(self) | dict.fromkeys(addresses)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_unlinked()
        self._rig = self._rig.copy()  # it may have come read-only
        self._recompile(self.task)  # which also takes in any change of a user's code
        self._constants_changed(self.everyone)

    @property
    def task(self) -> Task:
        """As it was given, or last assigned for all envs at once."""
        return self._constants.task

    def task_of(self, env: int) -> Task:
        return self._constants.task_of(env)

    def constant(self, name: str, envs: np.ndarray) -> np.ndarray:
        """The values in force, a row for each env."""
        return self._constants.in_force(name, envs)

    def assign(self, name: str, value: Any) -> None:
        """One value of a constant or a setting, for all envs."""
        task = reassigned(self.task, name, value)
        if _shape(task) != _shape(self.task):
            raise AttributeError(f"{name}={value!r} would change the env's spaces; make a new env with it")
        self.check_takes_effect(task, changed_from_default(task, [name]))
        are_symbols = {name, *task.random_constants()} <= self._constants.rules.keys()
        if not are_symbols or task.constants() != self.rules:
            self._recompile(task, name)
        elif name not in task.random_constants():
            self._constants.share(task, name)
        elif value is None:  # it is drawn from the next episode on
            self._constants.task = task
        else:
            was_random = getattr(self.task, name) is None  # then it is for this episode only
            self._constants.share(task, name)
            self._constants.task = task.with_values(**{name: None}) if was_random else task
        self._constants_changed(self.everyone, [name])

    def assign_each(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> None:
        """A row of a constant's values for each env; NaN makes it automatic."""
        self._constants.check(name, envs, numbers)
        if (numbers != self.constant(name, envs)).any():
            self.check_takes_effect(self.task, [name])
        self._constants.write(name, envs, numbers)
        self._constants_changed(envs, [name])

    def randomize(self, ranges: Any) -> None:
        """Draw these constants at each reset from now on."""
        ranges = checked_ranges(self.task, ranges)
        self.check_takes_effect(self.task, list(ranges), ranges)
        for name in self.task.random_constants() | ranges:
            self._constants.check_can_vary(name)
        self.ranges = ranges
        self._constants_changed(self.everyone, RIG_OPTIONS)

    def limit(self, ticks: float, steps: float) -> None:
        """Truncate after this many steps of the physics, or calls of `step`."""
        self.limits = [ticks, steps]
        self._write_limits()

    def void_when_changed(self, plans: np.ndarray) -> None:
        """`plans` holds a copy of the plan. Once that is out of date, they will all have 0 envs."""
        self._copies_of_plan[id(plans)] = plans

    def check_takes_effect(self, task: Task, names: list[str], ranges: Ranges | None = None) -> None:
        """An option counts as on if it is on in any env, or may be drawn so."""
        if not is_built_in(task):
            for name in changed_from_default(task, {*names} & {"starts", *STARTING}):
                at_default = task.with_values(**{name: getattr(type(task), name)})
                if fingerprint(task) == fingerprint(at_default):
                    raise ValueError(
                        f"{name} would have no effect: {type(task).__name__}.start does not use it"
                    )
        if set(names) & set(task.ignored_arguments()):
            ranges = self.ranges if ranges is None else ranges
            largest = {name: self._largest(name) for name in self._constants.varied - {*names}}
            largest |= {name: high for name, (_, high) in ranges.items()}
            check_takes_effect(task.with_values(**largest), names)

    def _random_ranges(self) -> Ranges:
        return self.task.random_constants() | self.ranges

    def _largest(self, name: str) -> Any:
        """The largest value of a constant, in any env now or in any draw."""
        rule = self.rules[name]
        envs = self.everyone if name in self._constants.varied else self.everyone[:1]
        numbers = self.constant(name, envs).max(axis=0)
        ranges = self._random_ranges()
        if name in ranges:
            numbers = np.maximum(numbers, rule.numbers(ranges[name][1]))
        return rule.value(numbers.tolist())

    def _recompile(self, task: Task, assigned: str = "") -> None:
        """Go over to another task's programs, keeping the episodes and all other constants."""
        programs = compiled(EnvPrograms, task)
        if programs.kept_rows() != self._rows:
            raise ValueError(f"{type(task).__name__} no longer has the sizes that this env was made with")
        constants = Constants(programs, task, self.n_envs)
        for name in task.random_constants():
            constants.check_can_vary(name)
        for name in self._constants.varied - {assigned} | set(self.ranges):
            constants.check_can_vary(name)
            constants.write(name, self.everyone, self._constants.given(name, self.everyone))
        table = new_table(len(self._table), programs.sensor_rows.stop)
        kept = programs.observation_rows.stop
        table[:, :kept] = self._table[:, :kept]
        table[:, programs.sensor_rows.start :] = self._table[:, self._table.shape[1] - task.sensors :]
        self._programs = programs
        self._constants = constants
        self._table = table
        self.rules = task.constants()
        self._rig_options = {}

    def _constants_changed(self, envs: np.ndarray, names: Collection[str] = ()) -> None:
        """Bring all else in line, after `names` have changed in these envs."""
        ranges = self._random_ranges()
        for name in ranges:
            self._constants.vary(name)  # now, so that no reset replaces the table
        self._draws = self._constants.draws(ranges)
        self._link(names)
        kernels.prepare_constants(self.plan, envs if len(self._constants.table) > 1 else envs[:1])
        kernels.show_envs(self.plan, envs, False)
        substeps = self._constants.table[0, layout.MOST_SUBSTEPS].max()
        work = self.n_envs * self.task.state_size * substeps * self.task.action_repeat
        self._threads = threads_for(work, len(self._table))

    def _link(self, changed: Collection[str]) -> None:
        """Point the plan at the tables, with as much of a rig as the constants call for."""
        for name in RIG_OPTIONS:
            if name in changed or name not in self._rig_options:
                self._rig_options[name] = np.max(self._largest(name))
        plan = self._programs.plan.copy()
        if self._rig.size or any(self._rig_options.values()):
            places = max(int(self._rig_options["action_delay"]), 0) + 1
            self._lengthen_queue(int(plan["command_row"][0]), places)
        if not any(self._rig_options[name] for name in _MEASURING):
            plan["measure"] = 0
        self._write_limits()
        tables = (self._table, self._constants.table, self._rig)
        for name, table in zip(layout.TABLES, tables, strict=True):
            plan[name] = table.ctypes.data
            plan[f"{name}_rows"] = table.shape[1]
            plan[f"{name}_stride"] = table[0].nbytes if len(table) > 1 else 0
        plan["n_envs"] = self.n_envs
        for plans in self._copies_of_plan.values():
            plans["n_envs"] = 0
        self.plan = plan
        self._linked_tables = tables

    def _write_limits(self) -> None:
        ticks, steps = self.limits
        self._constants.table[:, layout.MAX_TICKS] = ticks
        self._constants.table[:, layout.MAX_STEPS] = steps

    def _lengthen_queue(self, command_row: int, places: int) -> None:
        """New places hold the latest command, as they would had they always been there."""
        old = self._rig
        motors = len(self._programs.action_rows)
        rows = command_row + (1 + places) * motors
        if rows > old.shape[1]:
            latest = old[:, -motors:] if old.size else self._table[:, layout.ACTION : layout.ACTION + motors]
            self._rig = new_table(len(old), rows)
            self._rig[:, command_row:] = np.tile(latest, (1, 1 + places, 1))
            self._rig[:, : old.shape[1]] = old
