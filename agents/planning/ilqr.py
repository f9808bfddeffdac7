"""Swing-ups by iterative LQR (Li and Todorov, 2004), from many random guesses at once.

The planner chooses efforts. An action is a squashed effort, so it never meets the motor's limit.
"""

from typing import NamedTuple

import numpy as np

from agents.planning.problem import SwingUp

MOTOR_SHARE = 0.75  # a plan uses this share of the motors at most, and leaves the rest to feedback
STEP_SIZES = (1.0, 0.5, 0.2, 0.05)  # of the line search
EFFORT_WEIGHT = 0.1  # of the squared efforts in the cost
FINAL_SECONDS = 0.08  # the time constant with which the final cost sets in


class Plans(NamedTuple):
    """Indexed by guess, then by step. There is one more state than there are efforts."""

    states: np.ndarray
    efforts: np.ndarray
    costs: np.ndarray


def _actions(efforts: np.ndarray) -> np.ndarray:
    return MOTOR_SHARE * np.tanh(efforts)


def _weights(problem: SwingUp, horizon: int) -> np.ndarray:
    """On each residual at each step: mild all the way, and steep towards the end."""
    running = np.where(problem.is_angle, 0.02, 0.002)
    if problem.task.base_channels():
        running[0] = 0.1  # the place of the cart or the arm
        running[1] = 0.005  # its speed
    final = problem.strictness * np.where(problem.is_angle, 50.0, 2.0)
    seconds_left = problem.task.dt * np.arange(horizon, -1, -1)
    weights = running + final * np.exp(-seconds_left / FINAL_SECONDS)[:, None]
    weights[:, 1::2] /= problem.pace**2  # of the speeds
    return weights


def _residuals(problem: SwingUp, states: np.ndarray) -> np.ndarray:
    """The distance from upright at rest. For an angle it is the chord, which is the same either way round."""
    return np.where(problem.is_angle, 2 * np.sin(states / 2), states)


def _residual_slopes(problem: SwingUp, states: np.ndarray) -> np.ndarray:
    return np.where(problem.is_angle, np.cos(states / 2), 1.0)


def _with_costs(problem: SwingUp, states: np.ndarray, efforts: np.ndarray) -> Plans:
    horizon = efforts.shape[-2]
    errors = _residuals(problem, states) ** 2 * _weights(problem, horizon)
    costs = errors.sum(axis=(-2, -1)) + EFFORT_WEIGHT * (efforts**2).sum(axis=(-2, -1))
    return Plans(states, efforts, costs)


def _backward_pass(problem: SwingUp, plans: Plans, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A change of each effort and its feedback gains, from a quadratic model of the cost still to come.

    The names are the usual ones: `l` is one step's cost, `v` the cost to go, and `q` their sum before the
    effort is chosen. A suffix says by what it is differentiated: the state `x`, or the effort `u`.
    """
    states, efforts, _ = plans
    _, horizon, n_motors = efforts.shape
    state_size = states.shape[-1]

    by_state, by_action = problem.model.linearize(states[:, :-1], _actions(efforts))
    action_slopes = MOTOR_SHARE * (1 - np.tanh(efforts) ** 2)
    by_effort = by_action * action_slopes[:, :, None, :]

    weights = _weights(problem, horizon)
    slopes = _residual_slopes(problem, states)
    l_x = (weights * slopes * _residuals(problem, states))[..., None]  # as columns
    l_xx = (weights * slopes**2)[..., None] * np.eye(state_size)
    l_uu = (EFFORT_WEIGHT + damping)[:, None, None] * np.eye(n_motors)

    changes = np.empty_like(efforts)
    gains = np.empty((*efforts.shape, state_size))
    v_x = l_x[:, -1]
    v_xx = l_xx[:, -1]
    for t in reversed(range(horizon)):
        a = by_state[:, t]
        b = by_effort[:, t]
        q_u = EFFORT_WEIGHT * efforts[:, t, :, None] + b.mT @ v_x
        q_ux = b.mT @ v_xx @ a
        q_uu_inverse = np.linalg.inv(l_uu + b.mT @ v_xx @ b)
        changes[:, t] = -(q_uu_inverse @ q_u)[..., 0]
        gains[:, t] = -q_uu_inverse @ q_ux
        v_x = l_x[:, t] + a.mT @ v_x + gains[:, t].mT @ q_u
        v_xx = l_xx[:, t] + a.mT @ v_xx @ a + q_ux.mT @ gains[:, t]
        v_xx = (v_xx + v_xx.mT) / 2  # rounding would make it lopsided
    return changes, gains


def _forward_pass(problem: SwingUp, plans: Plans, changes: np.ndarray, gains: np.ndarray) -> Plans:
    """The changed plans under their feedback, with a leading axis for the step sizes."""
    efforts = plans.efforts + np.multiply.outer(STEP_SIZES, changes)
    states = np.stack([plans.states] * len(STEP_SIZES))
    for t in range(efforts.shape[2]):
        deviations = states[:, :, t] - plans.states[:, t]
        efforts[:, :, t] += (gains[:, t] @ deviations[..., None])[..., 0]
        states[:, :, t + 1] = problem.model.step(states[:, :, t], _actions(efforts[:, :, t]))
    return _with_costs(problem, states, efforts)


def _random_swings(problem: SwingUp, horizon: int, guesses: int, rng: np.random.Generator) -> Plans:
    """Each motor follows a cosine."""
    draws = rng.uniform((1, 0, 0.1), (8, 2 * np.pi, 0.8), (guesses, 1, problem.task.n_motors, 3))
    frequency, phase, amplitude = np.moveaxis(draws, -1, 0)
    steps = np.arange(horizon)[:, None]
    efforts = amplitude * np.cos(problem.pace * frequency * problem.task.dt * steps + phase)
    later_states, _ = problem.model.rollout(problem.hanging, _actions(efforts))
    states = np.insert(later_states, 0, problem.hanging, axis=1)
    return _with_costs(problem, states, efforts)


def plan_swing_ups(
    problem: SwingUp, horizon: int, rng: np.random.Generator, guesses: int = 24, iterations: int = 120
) -> tuple[np.ndarray, np.ndarray]:
    """States and actions, indexed by guess and then by step. Some guesses do not arrive."""
    plans = _random_swings(problem, horizon, guesses, rng)
    damping = np.ones(guesses)  # as in Levenberg-Marquardt: more of it gives smaller changes
    for _ in range(iterations):
        changes, gains = _backward_pass(problem, plans, damping)
        tried = _forward_pass(problem, plans, changes, gains)
        for guess, best in enumerate(tried.costs.argmin(axis=0)):
            if tried.costs[best, guess] < plans.costs[guess]:
                plans.states[guess] = tried.states[best, guess]
                plans.efforts[guess] = tried.efforts[best, guess]
                plans.costs[guess] = tried.costs[best, guess]
                long_step_won = STEP_SIZES[best] >= 0.5  # so the model can be trusted further
                damping[guess] *= 0.5 if long_step_won else 1.5
            else:
                damping[guess] *= 5
        damping = np.clip(damping, 1e-4, 1e6)
    return plans.states, _actions(plans.efforts)
