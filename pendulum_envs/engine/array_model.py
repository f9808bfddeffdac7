"""The model in torch or JAX: the same graphs, run on their arrays, so that their own gradients work."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pendulum_envs.engine.arrays import Library
from pendulum_envs.engine.dynamics import Dynamics
from pendulum_envs.engine.traced_task import cells
from pendulum_envs.engine.tracing import BLOCK, CONSTANTS, EXTRA, Cell, Program
from pendulum_envs.physics.arithmetic import Vector
from pendulum_envs.tasks.base import Task

Cells = dict[Cell, Any]


class _Code(NamedTuple):
    prepare: Program
    substep: Program
    reward: Program | None
    substeps: int


class ArrayModel:
    """`task` has plain numbers and its `substeps`. The constants `names` come with each call instead."""

    def __init__(self, task: Task, names: tuple[str, ...]) -> None:
        self._task = task
        self._dynamics = Dynamics(task, names)

    @functools.cached_property
    def _forward(self) -> _Code:
        substep = self._dynamics.substep()
        reward = self._dynamics.reward()
        return _Code(self._dynamics.traced.preparation({}), substep, reward, self._task.substeps)

    @functools.cached_property
    def _derivative(self) -> _Code:
        dynamics = self._dynamics
        substeps = self._task.substeps * self._task.action_repeat
        both = dynamics.traced.program(cells(BLOCK, dynamics.state_rows, dynamics.moved) | dynamics.slopes())
        return _Code(dynamics.traced.preparation({}), both, None, substeps)

    def _call(
        self,
        function: Callable[..., Any],
        code: _Code,
        library: Library,
        constants: Mapping[str, Vector],
        *arrays: Any,
    ) -> Any:
        given = {
            cell: library.array(number)
            for name, rows in self._dynamics.traced.rows.items()
            for cell, number in cells(CONSTANTS, rows, constants[name]).items()
        }
        if library.is_torch:
            return function(code, library, given, *arrays)
        return _jitted(function, code, library.dtype)(given, *arrays)

    def rollout(self, library: Library, starts: Any, actions: Any, constants: Mapping[str, Vector]) -> Any:
        """With an action for each step of the physics."""
        return self._call(_roll_out, self._forward, library, constants, starts, actions)

    def linearize(self, library: Library, states: Any, actions: Any, constants: Mapping[str, Vector]) -> Any:
        return self._call(_linearize, self._derivative, library, constants, states, actions)


@functools.lru_cache(maxsize=64)
def _jitted(function: Callable[..., Any], code: _Code, dtype: Any) -> Callable[..., Any]:
    jax = importlib.import_module("jax")
    return jax.jit(functools.partial(function, code, Library(jax.numpy, dtype)))


def _scan(library: Library, step: Callable[[Any, Any], tuple[Any, Any]], carried: Any, inputs: Any) -> Any:
    """As `jax.lax.scan`, where each output is one array or None."""
    if not library.is_torch:
        return importlib.import_module("jax").lax.scan(step, carried, inputs)
    outputs = []
    for item in inputs:
        carried, output = step(carried, item)
        outputs.append(output)
    return carried, None if outputs[0] is None else library.xp.stack(outputs)


def _columns(array: Any, first_row: int = 0, table: int = BLOCK) -> Cells:
    return {(table, first_row + i): array[..., i] for i in range(array.shape[-1])}


def _substeps(code: _Code, library: Library, moving: Cells, fixed: Cells) -> Cells:
    def substep(before: Cells, _: Any) -> tuple[Cells, None]:
        after = library.run(code.substep, before | fixed)
        return {cell: library.xp.broadcast_to(after[cell], before[cell].shape) for cell in before}, None

    return _scan(library, substep, moving, library.xp.arange(code.substeps))[0]


def _roll_out(code: _Code, library: Library, constants: Cells, starts: Any, actions: Any) -> tuple[Any, Any]:
    xp = library.xp
    size = starts.shape[-1]
    constants = constants | library.run(code.prepare, constants)
    move_axis = xp.movedim if library.is_torch else xp.moveaxis  # torch's `moveaxis` fails under `vmap`

    def step(state: Cells, action: Any) -> tuple[Cells, Any]:
        assert code.reward is not None
        fixed = constants | _columns(action, size)
        state = _substeps(code, library, state, fixed)
        (reward,) = library.run(code.reward, state | fixed).values()
        columns = [state[BLOCK, i] for i in range(size)]
        columns.append(xp.broadcast_to(reward, action.shape[:-1]))
        return state, xp.stack(columns, -1)

    _, time_first = _scan(library, step, _columns(starts), move_axis(actions, -2, 0))
    outcome = move_axis(time_first, 0, -2)
    return outcome[..., :-1], outcome[..., -1]


def _linearize(code: _Code, library: Library, constants: Cells, states: Any, actions: Any) -> tuple[Any, Any]:
    """All directions at once, along a further axis."""
    xp = library.xp
    size = states.shape[-1]
    n_inputs = size + actions.shape[-1]
    directions = xp.broadcast_to(library.array(xp.eye(n_inputs)), (*states.shape[:-1], n_inputs, n_inputs))
    moving = _columns(states[..., None, :]) | _columns(directions[..., :size], table=EXTRA)
    fixed = _columns(actions[..., None, :], size) | _columns(directions[..., size:], size, EXTRA)
    moved = _substeps(code, library, moving, fixed | constants | library.run(code.prepare, constants))
    slopes = xp.stack([moved[EXTRA, row] for row in range(size)], -2)
    return slopes[..., :size], slopes[..., size:]
