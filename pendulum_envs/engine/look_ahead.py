"""Lets an agent's own compiled loop step batches, on the steps where no episode ends."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.kernels import advance_block, load_actions
from pendulum_envs.engine.layout import (
    HEIGHT,
    LANES,
    REWARD,
    TERMINATED,
    TRUNCATED,
    blocks_for,
    blocks_of,
    envs_in,
)
from pendulum_envs.engine.simulator import Simulator


class _StepperArrays(NamedTuple):
    """What a kernel sees of a `Stepper`."""

    plans: np.ndarray
    backup: np.ndarray
    actions: np.ndarray


class Stepper(_StepperArrays):
    """Several batches with continuous actions, as one. `try_step` refuses it once any is assigned to."""

    simulators: Sequence[Simulator]  # kept alive, since the plans hold only the addresses of their tables

    @classmethod
    def of(cls, simulators: Sequence[Simulator]) -> "Stepper":
        if any(each.task.discrete_actions or each.task.observation == "pixels" for each in simulators):
            raise ValueError("a stepper needs envs with continuous actions, and without pixels")
        sizes = {(each.action_shape, each.observation_size) for each in simulators}
        if len(sizes) != 1:
            raise ValueError(
                "a stepper needs one env or more, with actions and observations of the same size"
            )
        plans = np.concatenate([simulator.plan for simulator in simulators])
        backup_rows = sum(
            (plan["table_rows"] + plan["rig_rows"]) * blocks_for(plan["n_envs"]) for plan in plans
        )
        stepper = cls(plans, np.empty((backup_rows, LANES)), np.empty(plans["n_envs"] @ plans["motors"]))
        stepper.simulators = tuple(simulators)
        for simulator in simulators:
            simulator.void_when_changed(plans)
        return stepper

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper.of, (self.simulators,)  # a copy must not keep the original's addresses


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
    """Copy all that a step changes into the backup, or back out of it."""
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
def _check_shapes(
    stepper: Stepper, actions: np.ndarray, observations: np.ndarray, rewards: np.ndarray
) -> None:
    n_envs = 0
    for plan in stepper.plans:
        if plan.n_envs == 0:
            raise ValueError("an env was assigned to since this stepper was taken; take a new one")
        n_envs += plan.n_envs
    plan = stepper.plans[0]
    if len(actions) != n_envs or actions.shape[1] != plan.motors:
        raise ValueError("actions must have a row for each env, and a column for each motor")
    if len(observations) != n_envs or observations.shape[1] != plan.noise_row - plan.observation_row:
        raise ValueError("observations must have a row for each env, and a column for each observed value")
    if len(rewards) != n_envs:
        raise ValueError("rewards must have a place for each env")


@kernel
def try_step(stepper: Stepper, actions: np.ndarray, observations: np.ndarray, rewards: np.ndarray) -> bool:
    """Step every env and fill in the outcome. If an episode would end or fail, undo it and return False.

    :param stepper: The envs, from `stepper_for`.
    :param actions: A row for each env.
    :param observations: Gets a row for each env.
    :param rewards: Gets a number for each env.
    """
    _check_shapes(stepper, actions, observations, rewards)
    motors = actions.shape[1]
    first = 0
    going = True
    for env in range(len(actions)):
        for motor in range(motors):
            stepper.actions[env * motors + motor] = actions[env, motor]
    _back_up(stepper, not going)  # a literal would make numba compile it once for each value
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
