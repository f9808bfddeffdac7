"""The loops that step and reset a batch, compiled once for every task. See `layout.py` for its tables."""

import functools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pendulum_envs.engine import noise
from pendulum_envs.engine.jit import kernel, llvm_function
from pendulum_envs.engine.layout import (
    ACTION,
    HEIGHT,
    LANES,
    MOST_SUBSTEPS,
    PAUSED,
    REWARD,
    STEP,
    STREAM,
    SUBSTEPS,
    TERMINATED,
    TRUNCATED,
    VARIANTS,
    blocks_of,
    envs_in,
    run,
)
from pendulum_envs.engine.rig import delay_actions, keep_commands, measure, push_at_random

# The error codes of a step.
BAD_ACTION = -1
DIVERGED = -2


@llvm_function
def export_row(_typing: Any, target: Any, first: Any, count: Any, row: Any) -> Any:
    """`target[first : first + count] = row[:count]`, as one vector store, which a loop would not give."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        start = arguments[1]
        length = arguments[2]
        lanes = context.make_array(signature.args[3])(context, builder, arguments[3]).data
        row_type = ir.VectorType(ir.DoubleType(), LANES)
        values = builder.load(builder.bitcast(lanes, row_type.as_pointer()), align=8)
        if target.dtype != types.float64:
            values = builder.fptosi(values, ir.VectorType(data.type.pointee, LANES))
        place = builder.bitcast(builder.gep(data, [start]), values.type.as_pointer())
        is_full = builder.icmp_signed("==", length, length.type(LANES))
        with builder.if_else(is_full, likely=True) as (if_full, otherwise):
            with if_full:
                builder.store(values, place, align=1)
            with otherwise, cgutils.for_range(builder, length) as loop:
                value = builder.extract_element(values, loop.index)
                builder.store(value, builder.gep(data, [builder.add(start, loop.index)]))
        return context.get_dummy_value()

    return types.void(target, first, count, row), generate


@kernel
def _ends_its_block(envs: np.ndarray, i: int) -> bool:
    """Whether the env after `envs[i]` is in another block. A program runs on a whole block at once."""
    return i + 1 == len(envs) or envs[i + 1] // LANES != envs[i] // LANES


@kernel
def prepare_constants(plans: np.ndarray, envs: np.ndarray) -> None:
    """Work out what follows from these envs' constants."""
    plan = plans[0]
    for i in range(len(envs)):
        if _ends_its_block(envs, i):
            block, constants, rig = blocks_of(plan, envs[i] // LANES)
            run(plan.prepare, block, constants, rig, 0.0)
            for variant in range(VARIANTS):
                most = 0.0
                for lane in range(envs_in(plan, envs[i] // LANES)):
                    most = max(most, constants[SUBSTEPS + variant, lane])
                constants[MOST_SUBSTEPS, variant] = most


@kernel
def clear_envs(plans: np.ndarray, envs: np.ndarray, draws: np.ndarray) -> None:
    """Go on to each env's next episode, and draw its noise and constants.

    A row of `draws` is a constant's row, its lowest and highest value, and the step between its values.
    """
    plan = plans[0]
    for env in envs:
        block, constants, rig = blocks_of(plan, env // LANES)
        lane = env % LANES
        block[STREAM, lane] += 1
        noise.fill_normal(block, lane, 0.0, noise.FOR_STATE, block[plan.noise_row :])
        for row in range(STEP, plan.observation_row):
            block[row, lane] = 0
        for row in range(len(rig)):
            rig[row, lane] = 0
        for i in range(len(draws)):
            row = int(draws[i, 0])
            low = draws[i, 1]
            high = draws[i, 2]
            step = draws[i, 3]
            offset = (high - low + step) * noise.uniform(block[STREAM, lane], 0.0, noise.FOR_CONSTANTS + row)
            constants[row, lane] = low + (step * math.floor(offset / step) if step else offset)
    if len(draws):
        prepare_constants(plans, envs)


@kernel
def show_envs(plans: np.ndarray, envs: np.ndarray, starting: bool) -> None:
    """Bring the observation and the height in line with the state, which is first drawn if `starting`."""
    plan = plans[0]
    for i in range(len(envs)):
        block, constants, rig = blocks_of(plan, envs[i] // LANES)
        if i == 0 or _ends_its_block(envs, i - 1):
            for lane in range(LANES):
                block[PAUSED, lane] = 1
        block[PAUSED, envs[i] % LANES] = not starting
        if _ends_its_block(envs, i):
            run(plan.start, block, constants, rig, 0.0)
            measure(plan, block, constants, rig, envs_in(plan, envs[i] // LANES))


@kernel
def reset_one(
    plans: np.ndarray, envs: np.ndarray, draws: np.ndarray, stream: float, observation: np.ndarray
) -> float:
    """All that a batch of one does at a plain reset, in one call. Returns the height."""
    block = blocks_of(plans[0], envs[0])[0]
    block[STREAM, 0] = stream
    clear_envs(plans, envs, draws)
    show_envs(plans, envs, len(envs) > 0)  # a literal True would make numba compile it a second time
    for i in range(len(observation)):
        observation[i] = block[plans[0].observation_row + i, 0]
    return block[HEIGHT, 0]


@kernel
def push_envs(plans: np.ndarray, envs: np.ndarray, pushes: np.ndarray) -> None:
    """`pushes` has the rig's first rows for each block."""
    for i in range(len(envs)):
        if _ends_its_block(envs, i):
            block, constants, _ = blocks_of(plans[0], envs[i] // LANES)
            run(plans[0].push, block, constants, pushes[envs[i] // LANES], 0.0)


@kernel
def actions_are_valid(plans: np.ndarray, actions: np.ndarray) -> bool:
    plan = plans[0]
    low = -1.0 if plan.levels else -math.inf
    high = float(plan.levels) ** plan.motors if plan.levels else math.inf
    valid = True
    for i in range(len(actions)):
        valid &= (actions[i] > low) & (actions[i] < high)
    return valid


@kernel
def level_of(action: int, motor: int, motors: int, levels: int) -> float:
    """One motor's share in a discrete action, whose highest digit is the first motor's."""
    for _ in range(motors - 1 - motor):
        action = action // levels
    return 2 * (action % levels) / (levels - 1) - 1


@functools.partial(kernel, forceinline=True)
def load_actions(plan: Any, index: int, actions: np.ndarray) -> None:
    """Give a block its part of a step's actions, and its sensor noise."""
    block = blocks_of(plan, index)[0]
    first = index * LANES
    count = envs_in(plan, index)
    motors = plan.motors
    levels = plan.levels
    if plan.sensor_row < len(block):
        for lane in range(count):
            noise.fill_normal(block, lane, block[STEP, lane] + 1, noise.FOR_STATE, block[plan.sensor_row :])
    for motor in range(motors):
        if levels:
            for lane in range(count):
                block[ACTION + motor, lane] = level_of(int(actions[first + lane]), motor, motors, levels)
        else:
            for lane in range(count):
                block[ACTION + motor, lane] = actions[np.uint64((first + lane) * motors + motor)]


@functools.partial(kernel, forceinline=True)
def advance_block(plan: Any, index: int) -> None:
    """One call of `step`, once the actions are loaded."""
    block, constants, rig = blocks_of(plan, index)
    count = envs_in(plan, index)
    run(plan.begin, block, constants, rig, 0.0)
    if len(rig):
        keep_commands(plan, block, rig, count)
    for _ in range(plan.repeat):
        if len(rig):
            delay_actions(plan, block, constants, rig, count)
            push_at_random(plan, block, constants, rig, count)
        for variant in range(VARIANTS):
            for substep in range(int(constants[MOST_SUBSTEPS, variant])):
                run(plan.substep[variant], block, constants, rig, substep)
        run(plan.score, block, constants, rig, 0.0)
    if len(rig):
        measure(plan, block, constants, rig, count)


@kernel
def step_one(plans: np.ndarray, action: np.ndarray, observation: np.ndarray) -> Any:
    """Step a batch of one. Returns the step count or an error code, then the outcome as scalars."""
    if not actions_are_valid(plans, action):
        return BAD_ACTION, 0.0, 0.0, False, False
    plan = plans[0]
    index = plan.n_envs - 1  # a literal 0 would make numba compile all that follows a second time
    load_actions(plan, index, action)
    advance_block(plan, index)
    block = blocks_of(plan, index)[0]
    for i in range(len(observation)):
        observation[i] = block[plan.observation_row + i, 0]
    step = int(block[STEP, 0]) if math.isfinite(block[HEIGHT, 0]) else DIVERGED
    return step, block[REWARD, 0], block[HEIGHT, 0], block[TERMINATED, 0] != 0, block[TRUNCATED, 0] != 0


@kernel
def step_blocks(
    plans: np.ndarray,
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
    """Step a range of blocks and fill in their outcome. Returns how many episodes ended, or an error code."""
    plan = plans[0]
    ended = 0
    finite = True
    if not actions_are_valid(plans, actions):  # all of them, so that no thread moves if one is bad
        return BAD_ACTION
    first_row = plan.observation_row
    size = observations.shape[1]
    load_actions(plan, first_block, actions)
    for index in range(first_block, last_block):
        advance_block(plan, index)
        if index + 1 < last_block:
            load_actions(plan, index + 1, actions)  # early: a vector load stalls on scalar stores under way
        block = blocks_of(plan, index)[0]
        first = index * LANES
        count = envs_in(plan, index)
        export_row(rewards, first, count, block[REWARD])
        export_row(heights, first, count, block[HEIGHT])
        export_row(steps, first, count, block[STEP])
        export_row(terminated, first, count, block[TERMINATED])
        export_row(truncated, first, count, block[TRUNCATED])
        for lane in range(LANES):
            ended += (block[TERMINATED, lane] + block[TRUNCATED, lane] > 0) & (lane < count)
            finite &= abs(block[HEIGHT, lane]) < math.inf
        for i in range(0, size, 2):  # in pairs, which halves the loop's own cost
            left = np.uint64(i)  # unsigned, so that numba does not test for a negative index
            right = np.uint64(min(i + 1, size - 1))
            for lane in range(count):
                env = np.uint64(first + lane)
                observations[env, left] = block[np.uint64(first_row) + left, lane]
                observations[env, right] = block[np.uint64(first_row) + right, lane]
    return ended if finite else DIVERGED
