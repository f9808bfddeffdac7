"""A task's substep, reward and derivative as graphs, without episodes, for the model's two back ends."""

import functools
from collections.abc import Collection
from typing import Any

from pendulum_envs.engine.derivatives import slopes
from pendulum_envs.engine.programs import following, without
from pendulum_envs.engine.traced_task import TracedTask, cells
from pendulum_envs.engine.tracing import BLOCK, EXTRA, WITH_DIRECTION, WITH_STATE, Cell, Program
from pendulum_envs.physics.arithmetic import clip
from pendulum_envs.tasks.base import Task


class Dynamics:
    """A block's rows are the state, the action and the reward. A direction's are the first two's slopes."""

    def __init__(self, task: Task, symbols: Collection[str], zeros: tuple[str, ...] = ()) -> None:
        self.traced = TracedTask(task, symbols)
        self.state_rows = range(task.state_size)
        self.input_rows = range(task.state_size + task.n_motors)
        self.reward_rows = following(self.input_rows, 1)
        self._task = without(self.traced.task, zeros)
        self._inputs = self.traced.graph.read_all(BLOCK, self.input_rows)
        self._state = self._inputs[: task.state_size]
        self._action = [clip(action, 1.0) for action in self._inputs[task.state_size :]]
        moved = self._task.substep(list(self._state), list(self._action))
        self.moved = [self.traced.graph.symbol(value) for value in moved]

    def substep(self) -> Program:
        return self.traced.program(cells(BLOCK, self.state_rows, self.moved))

    def reward(self) -> Program:
        reward = self._task.reward_for(list(self._state), list(self._action))
        return self.traced.program(cells(BLOCK, self.reward_rows, [reward]))

    def slopes(self, rows: Collection[int] | None = None) -> dict[Cell, Any]:
        """What a substep makes of a direction, or of one that is 0 but for these rows."""
        rows = self.input_rows if rows is None else sorted(rows)
        direction = self.traced.graph.read_all(EXTRA, rows, WITH_DIRECTION)
        inputs = [self._inputs[row] for row in rows]
        return cells(EXTRA, self.state_rows, slopes(self.moved, inputs, direction))

    def reach(self, column: int) -> frozenset[int]:
        """The rows that a change of one input can spread to. A cart's position, say, moves nothing else."""
        rows = frozenset([column])
        while True:
            reached = {row for row, sources in enumerate(self._sources) if sources & rows}
            if reached <= rows:
                return rows
            rows |= reached

    @functools.cached_property
    def _sources(self) -> list[set[int]]:
        """For each value of the next state, the inputs that it is computed from."""
        programs = (self.traced.graph.program({(BLOCK, 0): value}, WITH_STATE) for value in self.moved)
        return [
            {rest[1] for name, *rest in program.operations if name == "input" and rest[0] == BLOCK}
            for program in programs
        ]
