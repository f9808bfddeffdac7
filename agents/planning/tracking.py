"""A planned swing-up under time-varying LQR: a classical controller, and the teacher of `PlanImitation`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_discrete_are

from agents.planning.dynamics import Dynamics, difference
from agents.planning.trajectory import plan_swing_ups
from pendulum_envs.checks import check_number
from pendulum_envs.tasks.base import Task

TRIAL_STARTS, TRIAL_NOISE, TRIAL_PUSHES = 256, 0.1, 0.1  # rougher than the env, to tell good plans apart


@dataclass(frozen=True)
class TrajectoryController:
    """A row for each step. The last row is the upright balance, which then stays in force."""

    states: np.ndarray
    actions: np.ndarray
    gains: np.ndarray
    angles: np.ndarray

    @classmethod
    def plan(
        cls, task: Task, seconds: float = 3.5, seed: int | np.random.Generator | None = None
    ) -> "TrajectoryController":
        """Of many planned swing-ups that take `seconds`, the one that best survives disturbances."""
        check_number("seconds", seconds, 0.1, 60)
        dynamics, rng = Dynamics(task), np.random.default_rng(seed)
        plans = zip(*plan_swing_ups(dynamics, round(seconds / task.dt), rng), strict=True)
        controllers = [cls._around(dynamics, states, actions) for states, actions in plans]
        scores = [controller._robustness(dynamics, rng) for controller in controllers]
        if max(scores) <= 0:
            raise ValueError(f"found no swing-up that takes {seconds} s; allow more time or stronger motors")
        return controllers[int(np.argmax(scores))]

    @classmethod
    def _around(cls, dynamics: Dynamics, states: np.ndarray, actions: np.ndarray) -> "TrajectoryController":
        states = np.vstack([states[:-1], np.zeros_like(states[0])])
        actions = np.vstack([actions, np.zeros_like(actions[0])])
        by_state, by_action = dynamics.linearise(states, actions)
        # Dear actions give low gains, which saturate late and are easier to imitate.
        state_cost = np.diag(np.where(np.arange(states.shape[1]) % 2, 0.02, 0.3))
        action_cost = np.eye(actions.shape[1])
        cost_to_go = solve_discrete_are(by_state[-1], by_action[-1], state_cost, action_cost)
        gains = np.empty((*actions.shape, states.shape[1]))
        for t in reversed(range(len(states))):
            a, b = by_state[t], by_action[t]
            gains[t] = -np.linalg.solve(action_cost + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a)
            closed = a + b @ gains[t]
            cost_to_go = state_cost + gains[t].T @ action_cost @ gains[t] + closed.T @ cost_to_go @ closed
        return cls(states, actions, gains, dynamics.angles)

    def _robustness(self, dynamics: Dynamics, rng: np.random.Generator) -> float:
        """The share of rough trials that end balanced, less a little for needing strong feedback."""
        states = dynamics.hanging + TRIAL_NOISE * self.angles * rng.standard_normal(
            (TRIAL_STARTS, len(self.angles))
        )
        alive = np.ones(TRIAL_STARTS, bool)
        for step in range(len(self.states) + round(1 / dynamics.task.dt)):
            actions = self.command(states, np.full(TRIAL_STARTS, step))
            states = dynamics(states, actions + TRIAL_PUSHES * rng.standard_normal(actions.shape))
            alive &= np.logical_not(dynamics.task.terminated(list(states.T)))
        balanced = alive & (np.cos(states[:, self.angles]).min(axis=1) > 0.9)
        return float(balanced.mean() / np.mean(self.gains**2) ** 0.1)

    def deviation(self, observations: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return difference(observations, self.states[np.minimum(steps, len(self.states) - 1)], self.angles)

    def command(self, observations: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The actions before clipping, for rows of observations at these steps of their episodes."""
        rows = np.minimum(steps, len(self.states) - 1)
        return self.actions[rows] + np.einsum(
            "eas,es->ea", self.gains[rows], self.deviation(observations, steps)
        )

    def predict(
        self,
        observation: np.ndarray,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As a recurrent SB3 policy: pass the returned state, which counts the steps, to the next call."""
        rows = np.atleast_2d(observation)
        steps = np.zeros(len(rows), int) if state is None else np.where(episode_start, 0, state)
        actions = np.clip(self.command(rows, steps), -1, 1).astype(np.float32)
        return actions.reshape(*np.shape(observation)[:-1], -1), steps + 1
