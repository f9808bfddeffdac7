"""What the rig options do to a block: delayed actions, random pushes and imperfect readings."""

from typing import Any

import numpy as np

from pendulum_envs.engine import noise
from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.layout import (
    ACTION,
    DELAY,
    OBSERVATION_NOISE,
    PAUSED,
    PUSH_CHANCE,
    PUSH_LINK,
    PUSH_SIZE,
    PUSH_SPIN,
    STEP,
    STREAM,
    TICK,
    run,
)


@kernel
def keep_commands(plan: Any, block: np.ndarray, rig: np.ndarray, count: int) -> None:
    """Set the agent's actions aside, since the block's rows will hold what reaches the motors."""
    for motor in range(plan.motors):
        for lane in range(count):
            rig[plan.command_row + motor, lane] = block[ACTION + motor, lane]


@kernel
def delay_actions(plan: Any, block: np.ndarray, constants: np.ndarray, rig: np.ndarray, count: int) -> None:
    """Place k of the queue is what the motor gets in k steps. A command fills all from its delay on."""
    motors = plan.motors
    queue = rig[plan.command_row + motors :]
    last = len(queue) // motors - 1
    for motor in range(motors):
        for lane in range(count):
            command = rig[plan.command_row + motor, lane]
            delay = constants[DELAY, lane]
            for place in range(last + 1):
                sooner = queue[min(place + 1, last) * motors + motor, lane]
                queue[place * motors + motor, lane] = command if place >= delay else sooner
            block[ACTION + motor, lane] = queue[motor, lane]


@kernel
def push_at_random(plan: Any, block: np.ndarray, constants: np.ndarray, rig: np.ndarray, count: int) -> None:
    pushed = False
    for lane in range(count):
        stream = block[STREAM, lane]
        tick = block[TICK, lane]
        use = noise.FOR_PUSHES
        rig[PUSH_SPIN, lane] = 0.0
        may_be_pushed = constants[PUSH_SIZE, lane] > 0 and not block[PAUSED, lane]
        if may_be_pushed and noise.uniform(stream, tick, use) < constants[PUSH_CHANCE, lane]:
            rig[PUSH_LINK, lane] = int(plan.links * noise.uniform(stream, tick, use + 1))
            rig[PUSH_SPIN, lane] = constants[PUSH_SIZE, lane] * noise.normal(stream, tick, use + 2)
            pushed = True
    if pushed:
        run(plan.push, block, constants, rig, 0.0)


@kernel
def measure(plan: Any, block: np.ndarray, constants: np.ndarray, rig: np.ndarray, count: int) -> None:
    """Add noise to the exact observation that the block has just been given, and round it."""
    if plan.measure:
        rows = rig[OBSERVATION_NOISE : plan.command_row]
        for lane in range(count):
            noise.fill_normal(block, lane, block[STEP, lane], noise.FOR_OBSERVATION, rows)
        run(plan.measure, block, constants, rig, 0.0)
