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

from agents.planning.problem import SwingUp, difference
from pendulum_envs.tasks.chains import ChainSwingUp

KNOT_SECONDS, SEARCH_DT = 0.05, 0.01
RESERVE = 0.9  # of the motor; the rest is left to feedback
SHORTEST = 0.55  # guesses take from this share of the time to all of it, and so differ in their swings
WAVES_TRIED = 200  # for each guess
UP, UP_BLUR = 0.95, 0.003  # in the reward: the tip at 90% of its reach, blurred so that the time has a slope
SPEED_SCALE, MISS_COST = 0.15, 0.1  # seconds; on the squared distance from upright at the end
ARRIVED, NEWTON_STEPS, NUDGE = 1e-3, 4, 1e-7


class Scales(NamedTuple):
    """The RealAIGym score is 1 minus the mean of `tanh(pi * x / scale)` over these five of a 10 s run."""

    time: float = 20.0  # until the tip stays up
    work: float = 60.0  # the motor's, absolute
    torque: float = 20.0  # the integral of its square
    roughness: float = 0.1  # the deviation of the torque's change, over calls 2 ms apart
    speed: float = 400.0  # the integral of the joints' squared speeds


def thrift(task: ChainSwingUp, scales: Scales, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The score of swing-ups, (..., T, S) and (..., T), that are followed by rest."""
    torques, speeds = task.max_torque * actions, np.diff(states[..., 1::2], prepend=0.0)
    power = torques * speeds[..., task.driven_joints[0]]
    rewards = task.reward(np.moveaxis(states, -1, 0))
    rates = [expit((UP - rewards) / UP_BLUR), np.hypot(power, 0.03), torques**2, np.sum(speeds**2, axis=-1)]
    time, work, torque, speed = (task.dt * rate.sum(axis=-1) for rate in rates)
    roughness = 0.002 * np.sqrt(np.sum(np.diff(torques) ** 2, axis=-1) / task.dt / 10.0)
    return 1 - np.tanh(np.pi * np.stack([time, work, torque, roughness, speed], axis=-1) / scales).mean(-1)


class _Shot:
    """Swing-ups of `count` knots and a last one at 0. They must end where the chain coasts to upright."""

    def __init__(self, task: ChainSwingUp, scales: Scales, count: int) -> None:
        self.task, self.scales, self.problem = task, scales, SwingUp(task)
        self.knot_times = KNOT_SECONDS * np.arange(count + 1)
        middles = task.dt * (np.arange(round(self.knot_times[-1] / task.dt)) + 0.5)
        self.spline = CubicSpline(self.knot_times, np.eye(count + 1))(middles)[:, :-1].T
        by_state, _ = self.problem.model.linearize(np.zeros(task.state_size), np.zeros(1))
        _, modes, unstable = schur(by_state.T, sort="ouc")
        self.unstable_modes = modes[:, :unstable]

    def outcomes(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost, and how much of each unstable mode is left at the end."""
        problem, actions = self.problem, knots @ self.spline
        states, _ = problem.model.rollout(problem.hanging, actions[..., None])
        miss = difference(states[..., -1, :], np.zeros(1), problem.angles)
        distance = np.sum((miss * np.where(problem.angles, 1, SPEED_SCALE)) ** 2, axis=-1)
        cost = MISS_COST * distance - thrift(self.task, self.scales, states, actions)
        return cost, miss @ self.unstable_modes

    def guess(self, rng: np.random.Generator) -> np.ndarray:
        """The best of many sums of three cosines that fade out."""
        times, fastest = self.knot_times[:-1], 10 * self.problem.pace
        limits = (rng.uniform(0.1, 0.4), fastest, 2 * np.pi)
        strength, pitch, phase = rng.uniform(0, limits, (WAVES_TRIED, 3, 1, 3)).transpose(3, 1, 0, 2)
        fading = np.clip((times[-1] - times - 0.1) / 0.2, 0, 1)
        waves = np.clip(fading * np.sum(strength * np.cos(pitch * times + phase), axis=0), -RESERVE, RESERVE)
        return waves[np.nanargmin(self.outcomes(waves)[0])]

    def improved(self, knots: np.ndarray, iterations: int) -> tuple[float, np.ndarray]:
        """The cost, which is infinite if it does not arrive, and the knots."""

        @functools.lru_cache(1)
        def with_slopes(*at: float) -> list[tuple[np.ndarray, np.ndarray]]:
            nudged = at + NUDGE * np.eye(len(at) + 1, len(at), -1)  # one batch of the model gives all slopes
            return [(values[0], (values[1:] - values[0]).T / NUDGE) for values in self.outcomes(nudged)]

        arrives = {
            "type": "eq",
            "fun": lambda at: with_slopes(*at)[1][0],
            "jac": lambda at: with_slopes(*at)[1][1],
        }
        found = minimize(
            lambda at: with_slopes(*at)[0],
            np.pad(knots, (0, len(self.spline) - len(knots))),
            method="SLSQP",
            jac=True,
            bounds=[(-RESERVE, RESERVE)] * len(self.spline),
            constraints=arrives,
            options={"maxiter": iterations},
        ).x
        for _ in range(NEWTON_STEPS):  # SLSQP may run out of iterations a little short of arriving
            left, slopes = with_slopes(*found)[1]
            found = np.clip(found - np.linalg.pinv(np.nan_to_num(slopes)) @ left, -RESERVE, RESERVE)
        cost, left = self.outcomes(found)
        return (float(cost) if np.abs(left).max() < ARRIVED else np.inf), found


def plan_thriftily(
    task: ChainSwingUp, scales: Scales, seconds: float, guesses: int, rng: np.random.Generator
) -> np.ndarray:
    """An action for each step of `seconds`, after which the chain all but coasts to upright."""
    coarse, longest = dataclasses.replace(task, dt=SEARCH_DT, substeps=2), round(seconds / KNOT_SECONDS)
    shots = [_Shot(coarse, scales, count) for count in range(round(SHORTEST * longest), longest + 1)]
    tried = []
    for index in rng.integers(len(shots), size=guesses):
        tried.append(shots[index].improved(shots[index].guess(rng), iterations=50))
    # A short plan pays for ending early, so the best of each length goes on, a few knots longer at a time.
    best = {len(knots): knots for cost, knots in sorted(tried, key=lambda pair: -pair[0]) if cost < np.inf}
    finished = []
    for count, knots in best.items():
        for shot in shots[::-2][::-1]:
            if len(shot.spline) >= count:
                cost, knots = shot.improved(knots, iterations=100)
        finished.append((cost, knots))
    fine = _Shot(task, scales, longest)
    for _, knots in sorted(finished, key=lambda pair: pair[0]):
        cost, knots = fine.improved(knots, iterations=30)
        if cost < np.inf:
            return knots @ fine.spline
    raise ValueError(
        f"found no swing-up of {seconds} s; raise plan_seconds or plan_guesses, or take a stronger motor"
    )
