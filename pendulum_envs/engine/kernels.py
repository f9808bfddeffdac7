"""The loops that step and reset a batch, compiled once for every task.

A batch is one float64 table of shape (blocks, rows, LANES): env `i` is lane `i % LANES` of block
`i // LANES`. A task reaches these loops as the addresses of its programs, inside a `PLAN` record.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pendulum_envs.engine.jit import kernel, llvm_function

LANES = 16  # more than one register, so that independent instructions overlap

# The first rows of a block. After them come the action, the state, the observation and the noise.
STREAM, STEP, TICK, RETURN, REWARD, HEIGHT, TERMINATED, TRUNCATED, PAUSED, UNUSED, ACTION = range(11)

PLAN = np.dtype(
    [
        (f"{name}_{part}", np.int64)
        for name in ("start", "begin", "substep", "score")
        for part in ("code", "constants")
    ]
    + [
        (name, np.int64)
        for name in ("substeps", "repeat", "motors", "levels", "observation_row", "noise_row", "sensor_row")
    ]
)

BAD_ACTION, DIVERGED = -1, -2


@llvm_function
def _run(_typing: Any, code: Any, constants: Any, block: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        pointer = ir.DoubleType().as_pointer()
        function = builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), [pointer] * 2).as_pointer())
        rows = context.make_array(signature.args[2])(context, builder, arguments[2]).data
        builder.call(function, [builder.inttoptr(arguments[1], pointer), rows])
        return context.get_dummy_value()

    return types.void(code, constants, block), generate


@llvm_function
def _export(_typing: Any, target: Any, first: Any, count: Any, row: Any) -> Any:
    """`target[first : first + count] = row[:count]`, as one vector store, which a loop would not give."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        data, lanes = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 3)
        )
        values = builder.load(
            builder.bitcast(lanes, ir.VectorType(ir.DoubleType(), LANES).as_pointer()), align=8
        )
        if target.dtype != types.float64:
            values = builder.fptosi(values, ir.VectorType(data.type.pointee, LANES))
        place = builder.bitcast(builder.gep(data, [arguments[1]]), values.type.as_pointer())
        full = builder.icmp_signed("==", arguments[2], arguments[2].type(LANES))
        with builder.if_else(full, likely=True) as (whole, part):
            with whole:
                builder.store(values, place, align=1)
            with part, cgutils.for_range(builder, arguments[2]) as loop:
                builder.store(
                    builder.extract_element(values, loop.index),
                    builder.gep(data, [builder.add(arguments[1], loop.index)]),
                )
        return context.get_dummy_value()

    return types.void(target, first, count, row), generate


@kernel
def _scramble(counter: np.uint64) -> np.uint64:
    """SplitMix64's output for one position of its sequence."""
    bits = (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _draw_noise(block: np.ndarray, lane: int, first_row: int, step: float) -> None:
    """Fill the last rows with standard normal numbers that depend on the env's stream and on `step` alone."""
    counter = _scramble(np.uint64(block[STREAM, lane])) + (np.uint64(step) << np.uint64(16))
    for row in range(first_row, len(block)):
        bits = _scramble(counter + np.uint64(row - first_row))
        radius = math.sqrt(-2 * math.log((float(bits >> np.uint64(32)) + 0.5) / 2.0**32))
        block[row, lane] = radius * math.cos(2 * math.pi * float(bits & np.uint64(2**32 - 1)) / 2.0**32)


@kernel
def seed_envs(table: np.ndarray, envs: np.ndarray, seeds: np.ndarray) -> None:
    for i in range(len(envs)):
        # 52 bits, so that a float64 counts on from it exactly
        table[envs[i] // LANES, STREAM, envs[i] % LANES] = _scramble(seeds[i]) >> np.uint64(12)


@kernel
def reset_envs(plans: np.ndarray, table: np.ndarray, envs: np.ndarray) -> None:
    plan = plans[0]
    for env in envs:
        block, lane = table[env // LANES], env % LANES
        block[STREAM, lane] += 1
        _draw_noise(block, lane, plan.noise_row, 0.0)
        for row in range(STEP, plan.observation_row):
            block[row, lane] = 0
        for other in range(LANES):
            block[PAUSED, other] = other != lane
        _run(plan.start_code, plan.start_constants, block)


@kernel
def refresh_envs(plans: np.ndarray, table: np.ndarray, envs: np.ndarray) -> None:
    """Bring the observation and the height in line with a state that was written from outside."""
    for env in envs:
        block = table[env // LANES]
        for lane in range(LANES):
            block[PAUSED, lane] = 1
        _run(plans[0].start_code, plans[0].start_constants, block)


@kernel
def actions_are_valid(plans: np.ndarray, actions: np.ndarray) -> bool:
    plan = plans[0]
    low, high = (-1.0, float(plan.levels) ** plan.motors) if plan.levels else (-math.inf, math.inf)
    valid = True
    for i in range(len(actions)):
        valid &= (actions[i] > low) & (actions[i] < high)
    return valid


@kernel
def load_actions(plan: Any, block: np.ndarray, actions: np.ndarray, first: int, count: int) -> None:
    """Give a step's actions and sensor noise to a block's `count` envs, the first of which is `first`."""
    motors, levels = plan.motors, plan.levels
    if plan.sensor_row < len(block):
        for lane in range(count):
            _draw_noise(block, lane, plan.sensor_row, block[STEP, lane] + 1)
    if levels:
        for lane in range(count):
            rest = int(actions[first + lane])
            for motor in range(motors - 1, -1, -1):
                block[ACTION + motor, lane] = 2 * (rest % levels) / (levels - 1) - 1
                rest //= levels
    else:
        for motor in range(motors):
            for lane in range(count):
                block[ACTION + motor, lane] = actions[np.uint64((first + lane) * motors + motor)]


@kernel
def advance_block(plan: Any, block: np.ndarray) -> None:
    _run(plan.begin_code, plan.begin_constants, block)
    for _ in range(plan.repeat):
        for _ in range(plan.substeps):
            _run(plan.substep_code, plan.substep_constants, block)
        _run(plan.score_code, plan.score_constants, block)


@kernel
def step_one(plans: np.ndarray, table: np.ndarray, action: np.ndarray, observation: np.ndarray) -> Any:
    """Step a batch of one. Returns the step count or an error code, then the outcome as scalars."""
    if not actions_are_valid(plans, action):
        return BAD_ACTION, 0.0, 0.0, False, False
    plan, block = plans[0], table[0]
    load_actions(plan, block, action, 0, 1)
    advance_block(plan, block)
    for i in range(len(observation)):
        observation[i] = block[plan.observation_row + i, 0]
    step = int(block[STEP, 0]) if math.isfinite(block[HEIGHT, 0]) else DIVERGED
    return step, block[REWARD, 0], block[HEIGHT, 0], block[TERMINATED, 0] != 0, block[TRUNCATED, 0] != 0


@kernel
def step_blocks(
    plans: np.ndarray,
    table: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    heights: np.ndarray,
    steps: np.ndarray,
    first_block: int,
    last_block: int,
) -> int:
    """Step a range of blocks and fill in their outcome. Returns how many episodes ended, or DIVERGED."""
    plan, ended, finite = plans[0], 0, True
    first_row, size = plan.observation_row, observations.shape[1]
    load_actions(
        plan, table[first_block], actions, first_block * LANES, min(LANES, len(rewards) - first_block * LANES)
    )
    for index in range(first_block, last_block):
        block, first = table[index], index * LANES
        count = min(LANES, len(rewards) - first)
        advance_block(plan, block)
        if (
            index + 1 < last_block
        ):  # a block ahead: a vector load stalls on scalar stores that are still under way
            load_actions(
                plan, table[index + 1], actions, first + LANES, min(LANES, len(rewards) - first - LANES)
            )
        _export(rewards, first, count, block[REWARD])
        _export(heights, first, count, block[HEIGHT])
        _export(steps, first, count, block[STEP])
        _export(terminated, first, count, block[TERMINATED])
        _export(truncated, first, count, block[TRUNCATED])
        for lane in range(LANES):
            ended += (block[TERMINATED, lane] + block[TRUNCATED, lane] > 0) & (lane < count)
            finite &= abs(block[HEIGHT, lane]) < math.inf
        for i in range(0, size, 2):  # in pairs, which halves the loop's own cost
            left, right = np.uint64(i), np.uint64(min(i + 1, size - 1))  # unsigned: no test for negatives
            for lane in range(count):
                env = np.uint64(first + lane)
                observations[env, left] = block[np.uint64(first_row) + left, lane]
                observations[env, right] = block[np.uint64(first_row) + right, lane]
    return ended if finite else DIVERGED
