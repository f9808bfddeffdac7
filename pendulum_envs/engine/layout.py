"""Where a batch keeps its numbers, and how the kernels reach them.

There are three float64 tables, each of shape (blocks, rows, LANES): env `i` is lane `i % LANES` of block
`i // LANES`. One has what changes at every step, one the constants (a single block while all envs share
them), and one what the rig options need. A `PLAN` record has their addresses, and those of the programs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pendulum_envs.engine.jit import aligned_zeros, kernel, llvm_function

LANES = 16  # more than one register, so that independent instructions overlap
VARIANTS = 3  # of the substep, at most: see `Task.often_zero`

# The first rows of a block. After them come the action, the state, the observation and the noise.
STREAM, STEP, TICK, RETURN, REWARD, HEIGHT, TERMINATED, TRUNCATED, PAUSED, ACTION = range(10)

# The first rows of the constants. SUBSTEPS has a row for each variant, which is 0 in the lanes that take
# another; lane v of MOST_SUBSTEPS is the largest in row v.
MOST_SUBSTEPS, MAX_TICKS, MAX_STEPS, DELAY, PUSH_SIZE, PUSH_CHANCE, SUBSTEPS = range(7)
FIRST_TASK_CONSTANT = SUBSTEPS + VARIANTS

# The first rows of the rig. After them come the observation's noise, the commands and their queue.
PUSH_LINK, PUSH_SPIN, OBSERVATION_NOISE = range(3)

PROGRAMS = ("prepare", "start", "begin", "score", "measure", "push")
TABLES = ("table", "constants", "rig")
_PLACES = [name + part for name in TABLES for part in ("", "_rows", "_stride")]
_COUNTS = ("n_envs", "repeat", "motors", "levels", "links")
_ROWS = ("observation_row", "noise_row", "sensor_row", "command_row")
PLAN = np.dtype(
    [(name, np.int64) for name in (*PROGRAMS, *_PLACES, *_COUNTS, *_ROWS)] + [("substep", np.int64, VARIANTS)]
)


def blocks_for(n_envs: int) -> int:
    """How many blocks hold this many envs."""
    return (n_envs + LANES - 1) // LANES


def new_table(blocks: int, rows: int) -> np.ndarray:
    return aligned_zeros((blocks, rows, LANES), np.float64)


@llvm_function
def run(_typing: Any, code: Any, block: Any, constants: Any, extra: Any, count: Any) -> Any:
    """Call the program at the address `code` on one block of each table."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        tables = [
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (1, 2, 3)
        ]
        kind = ir.FunctionType(ir.VoidType(), [table.type for table in tables] + [ir.DoubleType()])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [*tables, arguments[4]])
        return context.get_dummy_value()

    return types.void(code, block, constants, extra, types.float64), generate


@llvm_function
def blocks_of(_typing: Any, plan: Any, index: Any) -> Any:
    """Block `index` of each table, as arrays. The rig's has no rows while the rig options are off."""
    block_type = types.float64[:, ::1]
    int64 = ir.IntType(64)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def field(name: str) -> Any:
            return builder.load(cgutils.get_record_member(builder, arguments[0], plan.offset(name), int64))

        blocks = [context.make_array(block_type)(context, builder) for _ in TABLES]
        for name, block in zip(TABLES, blocks, strict=True):
            address = builder.add(field(name), builder.mul(arguments[1], field(f"{name}_stride")))
            data = builder.inttoptr(address, ir.DoubleType().as_pointer())
            shape = [field(f"{name}_rows"), int64(LANES)]
            strides = [int64(8 * LANES), int64(8)]
            context.populate_array(block, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None)
        return context.make_tuple(builder, signature.return_type, [block._getvalue() for block in blocks])

    return types.UniTuple(block_type, len(TABLES))(plan, types.int64), generate


@kernel
def envs_in(plan: Any, index: int) -> int:
    """How many lanes of a block are in use."""
    return min(LANES, plan.n_envs - index * LANES)
