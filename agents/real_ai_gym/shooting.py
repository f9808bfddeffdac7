"""The thriftiest swing-up from rest, by single shooting: SLSQP on the knots of a spline of the action.

iLQR needs a cost that is a sum of squares over the steps. The RealAIGym score is not one.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import schur
from scipy.optimize import minimize
from scipy.special import expit

from agents.planning.problem import SwingUp
from pendulum_envs.tasks.chains import ChainSwingUp

# The leaderboard's run.
RUN_SECONDS = 10.0
CALL_SECONDS = 0.002
UP = 0.95  # in the reward: the tip at 90% of its reach

# These round off two corners of the score, so that it has slopes.
UP_BLUR = 0.003
POWER_BLUR = 0.03  # W

KNOT_SECONDS = 0.05
SEARCH_DT = 0.01  # only the last refinement takes the task's finer steps
MOTOR_SHARE = 0.9  # the rest is left to feedback
SHORTEST = 0.55  # guesses take from this share of the time to all of it, and so differ in their swings
WAVES_TRIED = 200  # for each guess
MISS_COST = 0.1  # on the squared distance from upright at the end
SPEED_SCALE = 0.15  # seconds, which turn a speed into such a distance
ARRIVED = 1e-3  # the most that may be left of an unstable mode
NEWTON_STEPS = 4
NUDGE = 1e-7  # of a knot, for finite differences


class Scales(NamedTuple):
    """The RealAIGym score is 1 minus the mean of `tanh(pi * x / scale)` over five measures of a 10 s run.

    :param time: until the tip stays up
    :param work: the motor's, absolute
    :param torque: the integral of its square
    :param roughness: the deviation of the torque's change, over calls 2 ms apart
    :param speed: the integral of the joints' squared speeds
    """

    time: float = 20.0
    work: float = 60.0
    torque: float = 20.0
    roughness: float = 0.1
    speed: float = 400.0


def thrift(task: ChainSwingUp, scales: Scales, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The score of swing-ups that are followed by rest. Their steps are the last axis of `actions`."""

    def integral(rate: np.ndarray) -> np.ndarray:
        return task.dt * rate.sum(axis=-1)

    torques = task.max_torque * actions
    joint_speeds = np.diff(states[..., 1::2], prepend=0.0)
    power = torques * joint_speeds[..., task.driven_joints[0]]
    rewards = task.reward(np.moveaxis(states, -1, 0))

    time = integral(expit((UP - rewards) / UP_BLUR))
    work = integral(np.hypot(power, POWER_BLUR))
    torque = integral(torques**2)
    roughness = CALL_SECONDS * np.sqrt(np.sum(np.diff(torques) ** 2, axis=-1) / task.dt / RUN_SECONDS)
    speed = integral(np.sum(joint_speeds**2, axis=-1))
    measures = np.stack([time, work, torque, roughness, speed], axis=-1)
    return 1 - np.tanh(np.pi * measures / scales).mean(-1)


class _Plan(NamedTuple):
    cost: float  # infinite if it does not arrive
    knots: np.ndarray


class _Linearised(NamedTuple):
    """What `_Shooting.outcomes` gives at some knots, with the derivatives by those knots."""

    cost: float
    cost_gradient: np.ndarray
    modes: np.ndarray
    modes_jacobian: np.ndarray


class _Shooting:
    """Swing-ups of `n_knots` knots and a last one at 0. They must end where the chain coasts to upright."""

    def __init__(self, task: ChainSwingUp, scales: Scales, n_knots: int) -> None:
        self.task = task
        self.scales = scales
        self.n_knots = n_knots
        self.problem = SwingUp(task)
        self.knot_times = KNOT_SECONDS * np.arange(n_knots + 1)

        # A spline is linear in its knots: `knots @ basis` is the action in the middle of each step.
        n_steps = round(self.knot_times[-1] / task.dt)
        middles = task.dt * (np.arange(n_steps) + 0.5)
        self.basis = CubicSpline(self.knot_times, np.eye(n_knots + 1))(middles)[:, :-1].T

        # The chain coasts to upright if it has no part in the modes that grow there.
        by_state, _ = self.problem.linearize_upright()
        _, modes, n_unstable = schur(by_state.T, sort="ouc")
        self.unstable_modes = modes[:, :n_unstable]

    def outcomes(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost, and how much of each unstable mode is left at the end."""
        problem = self.problem
        actions = knots @ self.basis
        states, _ = problem.model.rollout(problem.hanging, actions[..., None])
        miss = problem.from_upright(states[..., -1, :])
        distance = np.sum((miss * np.where(problem.is_angle, 1, SPEED_SCALE)) ** 2, axis=-1)
        cost = MISS_COST * distance - thrift(self.task, self.scales, states, actions)
        return cost, miss @ self.unstable_modes

    def _linearise(self, *knots: float) -> _Linearised:
        """By finite differences, in one batch of the model. Its first row is not nudged."""
        nudged = knots + NUDGE * np.eye(self.n_knots + 1, self.n_knots, -1)
        costs, modes = self.outcomes(nudged)
        cost_gradient = (costs[1:] - costs[0]) / NUDGE
        modes_jacobian = (modes[1:] - modes[0]).T / NUDGE
        return _Linearised(costs[0], cost_gradient, modes[0], modes_jacobian)

    def guess(self, rng: np.random.Generator) -> np.ndarray:
        """The best of many sums of three cosines that fade out."""
        times = self.knot_times[:-1]
        limits = (rng.uniform(0.1, 0.4), 10 * self.problem.pace, 2 * np.pi)
        draws = rng.uniform(0, limits, (WAVES_TRIED, 3, 1, 3))
        amplitude, frequency, phase = draws.transpose(3, 1, 0, 2)
        waves = np.sum(amplitude * np.cos(frequency * times + phase), axis=0)
        fading = np.clip((times[-1] - times - 0.1) / 0.2, 0, 1)
        candidates = np.clip(fading * waves, -MOTOR_SHARE, MOTOR_SHARE)
        costs, _ = self.outcomes(candidates)
        return candidates[np.nanargmin(costs)]

    def improve(self, knots: np.ndarray, iterations: int) -> _Plan:
        """Optimise, starting from `knots`. If those are too few, the rest start at 0."""
        linearise = functools.lru_cache(1)(self._linearise)  # SLSQP asks for each part separately
        arrives = {
            "type": "eq",
            "fun": lambda point: linearise(*point).modes,
            "jac": lambda point: linearise(*point).modes_jacobian,
        }
        result = minimize(
            lambda point: linearise(*point).cost,
            np.pad(knots, (0, self.n_knots - len(knots))),
            method="SLSQP",
            jac=lambda point: linearise(*point).cost_gradient,
            bounds=[(-MOTOR_SHARE, MOTOR_SHARE)] * self.n_knots,
            constraints=arrives,
            options={"maxiter": iterations},
        )
        knots = result.x
        for _ in range(NEWTON_STEPS):  # SLSQP may run out of iterations a little short of arriving
            here = linearise(*knots)
            correction = np.linalg.pinv(np.nan_to_num(here.modes_jacobian)) @ here.modes
            knots = np.clip(knots - correction, -MOTOR_SHARE, MOTOR_SHARE)
        cost, modes = self.outcomes(knots)
        arrived = np.abs(modes).max() < ARRIVED
        return _Plan(float(cost) if arrived else np.inf, knots)


def _best_of_each_length(shootings: list[_Shooting], guesses: int, rng: np.random.Generator) -> list[_Plan]:
    plans = []
    for index in rng.integers(len(shootings), size=guesses):
        shooting = shootings[index]
        plans.append(shooting.improve(shooting.guess(rng), iterations=50))
    best = {}
    for plan in sorted(plans, key=lambda plan: -plan.cost):  # so a better one replaces a worse
        if plan.cost < np.inf:
            best[len(plan.knots)] = plan
    return list(best.values())


def _lengthen(plan: _Plan, shootings: list[_Shooting]) -> _Plan:
    """A short plan pays for ending early, so it goes on to the full length, two knots at a time."""
    every_other = shootings[::-2]  # from the longest down
    for shooting in reversed(every_other):
        if shooting.n_knots >= len(plan.knots):
            plan = shooting.improve(plan.knots, iterations=100)
    return plan


def plan_thriftily(
    task: ChainSwingUp, scales: Scales, seconds: float, guesses: int, rng: np.random.Generator
) -> np.ndarray:
    """An action for each step of `seconds`, after which the chain all but coasts to upright."""
    most_knots = round(seconds / KNOT_SECONDS)
    fewest_knots = round(SHORTEST * most_knots)
    coarse_task = dataclasses.replace(task, dt=SEARCH_DT, substeps=2)
    shootings = [_Shooting(coarse_task, scales, n_knots) for n_knots in range(fewest_knots, most_knots + 1)]
    plans = [_lengthen(plan, shootings) for plan in _best_of_each_length(shootings, guesses, rng)]

    fine = _Shooting(task, scales, most_knots)
    for plan in sorted(plans, key=lambda plan: plan.cost):
        refined = fine.improve(plan.knots, iterations=30)
        if refined.cost < np.inf:
            return refined.knots @ fine.basis
    raise ValueError(
        f"found no swing-up of {seconds} s; raise plan_seconds or plan_guesses, or take a stronger motor"
    )
