"""Swing-ups by iterative LQR (Li and Todorov, 2004), from many random guesses at once.

The planner chooses efforts. An action is a squashed effort, so it never meets the motor's limit.
"""

from typing import NamedTuple

import numpy as np

from agents.planning.problem import SwingUp

RESERVE = 0.75  # a plan uses this share of the motors at most, and leaves the rest to feedback
STEP_SIZES = (1.0, 0.5, 0.2, 0.05)
EFFORT = 0.1  # the weight of the squared efforts


class Plans(NamedTuple):
    """Indexed by guess, then by step. There is one more state than there are efforts."""

    states: np.ndarray
    efforts: np.ndarray
    costs: np.ndarray


def _actions(efforts: np.ndarray) -> np.ndarray:
    return RESERVE * np.tanh(efforts)


def _weights(problem: SwingUp, horizon: int) -> np.ndarray:
    """On each residual at each step: mild all the way, and steep towards the end."""
    running = np.where(problem.angles, 0.02, 0.002)
    if problem.task.base_channels():
        running[:2] = 0.1, 0.005
    closing = problem.strictness * np.where(problem.angles, 50.0, 2.0)
    seconds_left = problem.task.dt * np.arange(horizon, -1, -1)
    weights = running + closing * np.exp(-seconds_left / 0.08)[:, None]
    weights[:, 1::2] /= problem.pace**2  # of the speeds
    return weights


def _residuals(problem: SwingUp, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance from upright at rest, whichever way round, and its slope."""
    return (
        np.where(problem.angles, 2 * np.sin(states / 2), states),
        np.where(problem.angles, np.cos(states / 2), 1.0),
    )


def _costed(problem: SwingUp, states: np.ndarray, efforts: np.ndarray) -> Plans:
    errors = _residuals(problem, states)[0] ** 2 * _weights(problem, efforts.shape[-2])
    return Plans(states, efforts, errors.sum(axis=(-2, -1)) + EFFORT * (efforts**2).sum(axis=(-2, -1)))


def _backward_pass(problem: SwingUp, plans: Plans, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A change of each effort and its feedback gains, from a quadratic model of the cost still to come."""
    states, efforts, _ = plans
    (_, horizon, motors), size = efforts.shape, states.shape[-1]
    by_state, by_action = problem.model.linearize(states[:, :-1], _actions(efforts))
    by_effort = by_action * (RESERVE * (1 - np.tanh(efforts) ** 2))[:, :, None, :]
    residuals, slopes = _residuals(problem, states)
    weights = _weights(problem, horizon)
    step_gradients = (weights * slopes * residuals)[..., None]  # as columns
    step_curvatures = (weights * slopes**2)[..., None] * np.eye(size)
    penalty = (EFFORT + damping)[:, None, None] * np.eye(motors)

    changes, gains = np.empty_like(efforts), np.empty((*efforts.shape, size))
    gradient, curvature = step_gradients[:, -1], step_curvatures[:, -1]
    for t in reversed(range(horizon)):
        a, b = by_state[:, t], by_effort[:, t]
        pull = EFFORT * efforts[:, t, :, None] + b.mT @ gradient  # the cost's slope by the effort
        cross = b.mT @ curvature @ a  # and that slope's by the state
        inverse = np.linalg.inv(penalty + b.mT @ curvature @ b)
        changes[:, t], gains[:, t] = -(inverse @ pull)[..., 0], -inverse @ cross
        gradient = step_gradients[:, t] + a.mT @ gradient + gains[:, t].mT @ pull
        curvature = step_curvatures[:, t] + a.mT @ curvature @ a + cross.mT @ gains[:, t]
        curvature = (curvature + curvature.mT) / 2
    return changes, gains


def _forward_pass(problem: SwingUp, plans: Plans, changes: np.ndarray, gains: np.ndarray) -> Plans:
    """The changed plans under their feedback, with a leading axis for the step sizes."""
    efforts = plans.efforts + np.multiply.outer(STEP_SIZES, changes)
    states = np.stack([plans.states] * len(STEP_SIZES))
    for t in range(efforts.shape[2]):
        deviations = states[:, :, t] - plans.states[:, t]
        efforts[:, :, t] += (gains[:, t] @ deviations[..., None])[..., 0]
        states[:, :, t + 1] = problem.model.step(states[:, :, t], _actions(efforts[:, :, t]))
    return _costed(problem, states, efforts)


def _random_swings(problem: SwingUp, horizon: int, guesses: int, rng: np.random.Generator) -> Plans:
    """Each motor follows a cosine."""
    draws = rng.uniform((1, 0, 0.1), (8, 2 * np.pi, 0.8), (guesses, 1, problem.task.n_motors, 3))
    pitch, phase, strength = np.moveaxis(draws, -1, 0)
    efforts = strength * np.cos(problem.pace * pitch * problem.task.dt * np.arange(horizon)[:, None] + phase)
    later, _ = problem.model.rollout(problem.hanging, _actions(efforts))
    return _costed(problem, np.insert(later, 0, problem.hanging, axis=1), efforts)


def plan_swing_ups(
    problem: SwingUp, horizon: int, rng: np.random.Generator, guesses: int = 24, iterations: int = 120
) -> tuple[np.ndarray, np.ndarray]:
    """States and actions, indexed by guess and then by step. Some guesses do not arrive."""
    plans, damping = _random_swings(problem, horizon, guesses, rng), np.ones(guesses)
    for _ in range(iterations):
        tried = _forward_pass(problem, plans, *_backward_pass(problem, plans, damping))
        for guess, best in enumerate(tried.costs.argmin(axis=0)):
            if tried.costs[best, guess] < plans.costs[guess]:
                for own, new in zip(plans, tried, strict=True):
                    own[guess] = new[best, guess]
                long_step_won = STEP_SIZES[best] >= 0.5  # so the model can be trusted further
                damping[guess] *= 0.5 if long_step_won else 1.5
            else:
                damping[guess] *= 5
        damping = np.clip(damping, 1e-4, 1e6)
    return plans.states, _actions(plans.efforts)
