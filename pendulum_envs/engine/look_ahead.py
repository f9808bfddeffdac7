"""Lets an agent's own compiled loop step batches, on the steps where no episode ends."""

import math
from typing import Any, NamedTuple

import numpy as np

from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.kernels import advance_block, load_actions
from pendulum_envs.engine.layout import HEIGHT, LANES, REWARD, TERMINATED, TRUNCATED, blocks_of, envs_in
from pendulum_envs.engine.simulator import Simulator


class Stepper(NamedTuple):
    """Several batches with continuous actions, as one. Valid until any of them is assigned to."""

    plans: np.ndarray
    backup: np.ndarray
    actions: np.ndarray

    @classmethod
    def of(cls, simulators: list[Simulator]) -> "Stepper":
        plans = np.concatenate([simulator.plan for simulator in simulators])
        rows = (plans["table_rows"] + plans["rig_rows"]) @ -(-plans["n_envs"] // LANES)
        return cls(plans, np.empty((rows, LANES)), np.empty(plans["n_envs"] @ plans["motors"]))


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(min(len(source), len(target))):
        for lane in range(LANES):
            target[row, lane] = source[row, lane]


@kernel
def _n_blocks(plan: Any) -> int:
    return (plan.n_envs + LANES - 1) // LANES


@kernel
def _back_up(stepper: Stepper, restore: bool) -> None:
    rest = stepper.backup
    for plan in stepper.plans:
        for index in range(_n_blocks(plan)):
            block, _, rig = blocks_of(plan, index)
            for rows in (block, rig):
                if restore:
                    _copy(rest, rows)
                else:
                    _copy(rows, rest)
                rest = rest[len(rows) :]


@kernel
def try_step(stepper: Stepper, actions: np.ndarray, observations: np.ndarray, rewards: np.ndarray) -> bool:
    """Step every env and fill in the outcome. If an episode would end or fail, undo it and return False."""
    motors, first, going = actions.shape[1], 0, True
    for env in range(len(actions)):
        for motor in range(motors):
            stepper.actions[env * motors + motor] = actions[env, motor]
    _back_up(stepper, not going)
    for plan in stepper.plans:
        for index in range(_n_blocks(plan)):
            load_actions(plan, index, stepper.actions[first * motors :])
            advance_block(plan, index)
            block = blocks_of(plan, index)[0]
            for lane in range(envs_in(plan, index)):
                going &= not (block[TERMINATED, lane] or block[TRUNCATED, lane])
                going &= math.isfinite(block[HEIGHT, lane])
        first += plan.n_envs
    if not going:
        _back_up(stepper, not going)
        return False
    first = 0
    for plan in stepper.plans:
        for env in range(plan.n_envs):
            rows = blocks_of(plan, env // LANES)[0][:, env % LANES]
            rewards[first + env] = rows[REWARD]
            for i in range(observations.shape[1]):
                observations[first + env, i] = rows[plan.observation_row + i]
        first += plan.n_envs
    return True
