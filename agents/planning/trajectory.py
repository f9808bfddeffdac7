"""Swing-ups by iterative LQR (Li and Todorov, 2004), from many random guesses at once."""

import numpy as np

from agents.planning.dynamics import Dynamics

RESERVE = 0.75  # a plan uses this share of the motors at most, and leaves the rest to feedback
STEP_SIZES = np.array([1.0, 0.5, 0.2, 0.05])
EFFORT = 0.1


def _weights(dynamics: Dynamics, horizon: int) -> np.ndarray:
    """On each residual at each step: mild all the way, and steep towards the end."""
    running = np.where(dynamics.angles, 0.02, 0.002)
    if dynamics.task.chain.first_link:
        running[:2] = 0.1, 0.005
    closing = np.where(dynamics.angles, 50.0, 2.0)
    return running + closing * np.exp(-np.arange(horizon, -1, -1) * dynamics.task.dt / 0.08)[:, None]


def _residuals(dynamics: Dynamics, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance from upright at rest, whichever way round, and its slope."""
    return (
        np.where(dynamics.angles, 2 * np.sin(states / 2), states),
        np.where(dynamics.angles, np.cos(states / 2), 1.0),
    )


def _roll_out(
    dynamics: Dynamics, efforts: np.ndarray, gains: np.ndarray, reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States, efforts and costs under feedback. Time is the first axis; an action is a squashed effort."""
    efforts = efforts.copy()
    states = np.empty((len(efforts) + 1, *efforts.shape[1:-1], len(dynamics.hanging)))
    states[0] = dynamics.hanging
    for t in range(len(efforts)):
        efforts[t] += (gains[t] @ (states[t] - reference[t])[..., None])[..., 0]
        states[t + 1] = dynamics(states[t], RESERVE * np.tanh(efforts[t]))
    costs = np.einsum("t...i,ti->...", _residuals(dynamics, states)[0] ** 2, _weights(dynamics, len(efforts)))
    return states, efforts, costs + EFFORT * (efforts**2).sum(axis=(0, -1))


def _improve(
    dynamics: Dynamics, states: np.ndarray, efforts: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The backward pass: a change of each effort, and feedback gains."""
    by_state, by_action = dynamics.linearise(states[:-1], RESERVE * np.tanh(efforts))
    by_effort = by_action * (RESERVE / np.cosh(np.clip(efforts, -30, 30)) ** 2)[..., None, :]
    residuals, slopes = _residuals(dynamics, states)
    weights = _weights(dynamics, len(efforts))[:, None]
    gradients = (weights * slopes * residuals)[..., None]
    curvatures = (weights * slopes**2)[..., None] * np.eye(states.shape[-1])
    penalty = (EFFORT + damping)[:, None, None] * np.eye(efforts.shape[-1])
    changes, gains = np.empty_like(efforts), np.empty((*efforts.shape, states.shape[-1]))
    gradient, curvature = gradients[-1], curvatures[-1]
    for t in reversed(range(len(efforts))):
        a, b = by_state[t], by_effort[t]
        pull, cross = EFFORT * efforts[t, ..., None] + b.mT @ gradient, b.mT @ curvature @ a
        inverse = np.linalg.inv(penalty + b.mT @ curvature @ b)
        changes[t], gains[t] = -(inverse @ pull)[..., 0], -inverse @ cross
        gradient = gradients[t] + a.mT @ gradient + gains[t].mT @ pull
        curvature = curvatures[t] + a.mT @ curvature @ a + cross.mT @ gains[t]
        curvature = (curvature + curvature.mT) / 2
    return changes, gains


def plan_swing_ups(
    dynamics: Dynamics, horizon: int, rng: np.random.Generator, guesses: int = 24, iterations: int = 120
) -> tuple[np.ndarray, np.ndarray]:
    """States and actions, indexed by guess and then by step. Some guesses do not arrive."""
    motors, size = dynamics.task.n_motors, dynamics.task.state_size
    seconds = np.arange(horizon)[:, None, None] * dynamics.task.dt
    pitch, phase, strength = rng.uniform((1, 0, 0.1), (8, 2 * np.pi, 0.8), (guesses, motors, 3)).T.mT
    no_feedback = np.zeros((horizon, motors, size)), np.zeros((horizon, size))
    states, efforts, costs = _roll_out(dynamics, strength * np.cos(pitch * seconds + phase), *no_feedback)
    damping, each = np.ones(guesses), np.arange(guesses)
    for _ in range(iterations):
        changes, gains = _improve(dynamics, states, efforts, damping)
        tried = _roll_out(
            dynamics, efforts[:, None] + STEP_SIZES[:, None, None] * changes[:, None], gains, states
        )
        best = tried[2].argmin(axis=0)
        better = tried[2][best, each] < costs
        winners = best[better], each[better]
        states[:, better], efforts[:, better] = tried[0][:, *winners], tried[1][:, *winners]
        costs[better] = tried[2][winners]
        damping = np.clip(damping * np.where(better, np.where(best < 2, 0.5, 1.5), 5), 1e-4, 1e6)
    return states.swapaxes(0, 1), RESERVE * np.tanh(efforts).swapaxes(0, 1)
