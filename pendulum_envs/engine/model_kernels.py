"""The loops of the compiled model. Each returns whether all stayed finite."""

import functools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pendulum_envs.engine.jit import kernel, llvm_function
from pendulum_envs.engine.kernels import export_row
from pendulum_envs.engine.layout import LANES, run

STEPS_AT_ONCE = LANES  # so that each step can fetch one env's memory
PER_CACHE_LINE = 8


@llvm_function
def _prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch what lies `offset` numbers after the array's first. It cannot fault."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [data.type, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [builder.gep(data, [arguments[1]]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@functools.partial(kernel, forceinline=True)
def _prefetch_run(array: np.ndarray, first: int, count: int) -> None:
    for offset in range(first, first + count + 1, PER_CACHE_LINE):
        _prefetch(array, offset)


@kernel
def prepare(code: int, constants: np.ndarray) -> None:
    run(code, constants, constants, constants, 0.0)


@functools.partial(kernel, forceinline=True)
def _copy_run(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@functools.partial(kernel, forceinline=True)
def _load(values: np.ndarray, rows: np.ndarray) -> None:
    """Copy an array with a row for each env into a block, which has a lane for each."""
    for row in range(values.shape[1]):
        _copy_run(values[:, row], rows[row])


@functools.partial(kernel, forceinline=True)
def _store(rows: np.ndarray, values: np.ndarray) -> None:
    """The reverse of `_load`."""
    for row in range(values.shape[1]):
        _copy_run(rows[row, : len(values)], values[:, row])


@functools.partial(kernel, forceinline=True)
def _copy_rows(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for row in range(count):
        export_row(target[row], 0, LANES, source[row])


@kernel
def _are_finite(rows: np.ndarray, count: int) -> bool:
    finite = True
    for row in range(len(rows)):
        for lane in range(count):
            finite &= abs(rows[row, lane]) < math.inf
    return finite


@kernel
def roll_out(
    code: np.ndarray,
    substeps: int,
    constants: np.ndarray,
    blocks: np.ndarray,
    starts: np.ndarray,
    actions: np.ndarray,
    states: np.ndarray,
    rewards: np.ndarray,
) -> bool:
    """`blocks` has the state so far, then one for each of some steps.

    Those steps are copied in and out together, an env at a time, since memory is fast only in long runs.
    """
    substep = code[0]
    reward = code[1]
    size = starts.shape[1]
    horizon = actions.shape[1]
    finite = True
    reward_row = size + actions.shape[2]
    for first in range(0, len(starts), LANES):
        count = min(LANES, len(starts) - first)
        _load(starts[first : first + count], blocks[0])
        for begin in range(0, horizon, len(blocks) - 1):
            steps = min(len(blocks) - 1, horizon - begin)
            times = slice(begin, begin + steps)
            step_blocks = blocks[1 : steps + 1]
            for lane in range(count):
                for motor in range(actions.shape[2]):
                    _copy_run(actions[first + lane, times, motor], step_blocks[:, size + motor, lane])
            for t in range(steps):
                if t < count:  # while this step is worked out, one env's part of the memory can arrive
                    place = (first + t) * horizon + begin
                    _prefetch_run(states, place * size, steps * size)
                    _prefetch_run(rewards, place, steps)
                    _prefetch_run(actions, (place + steps) * actions.shape[2], steps * actions.shape[2])
                _copy_rows(blocks[t], step_blocks[t], size)
                for _ in range(substeps):
                    run(substep, step_blocks[t], constants, constants, 0.0)
            for t in range(steps):
                run(reward, step_blocks[t], constants, constants, 0.0)
                finite &= _are_finite(step_blocks[t, size:reward_row], count)
            for lane in range(count):
                for row in range(size):
                    _copy_run(step_blocks[:, row, lane], states[first + lane, times, row])
                _copy_run(step_blocks[:, reward_row, lane], rewards[first + lane, times])
            _copy_rows(blocks[steps], blocks[0], size)
        finite &= _are_finite(blocks[0, :size], count)  # a start that was not finite shows here too
    return finite


@kernel
def linearize(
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
    substep = code[0]
    carry = code[1:]
    size = states.shape[1]
    n_inputs = len(directions)
    finite = True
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
            _copy_rows(moved, block, size)
        finite &= _are_finite(block[:size], last - first)
        for column in range(n_inputs):
            target = by_state if column < size else by_action
            place = column if column < size else column - size
            _store(directions[column], target[first:last, :, place])
    return finite
