"""A planned swing-up under time-varying LQR: a classical controller, and the teacher of `PlanImitation`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.planning.ilqr import plan_swing_ups
from agents.planning.problem import SwingUp, difference
from pendulum_envs.checks import check_number
from pendulum_envs.tasks.base import Task

TRIAL_STARTS, TRIAL_NOISE, TRIAL_PUSHES = 256, 0.1, 0.1  # rougher than the env, to tell good plans apart
SETTLING_SECONDS, BALANCE_SECONDS = 1.0, 5.0  # after the plan's end
HELD_SHARE = 0.97  # of trials from the env's own starts; "solved" takes 0.9, so there is room for chance
STRICTNESS = (1.0, 30.0, 1000.0)  # a plant that is hard to catch needs a plan that arrives more exactly
PLAN_SECONDS = (0.1, 60.0)  # the least and the most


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
        """Of many swing-ups that take `seconds` and then hold, the one that best survives disturbances."""
        check_number("seconds", seconds, *PLAN_SECONDS)
        rng = np.random.default_rng(seed)
        for strictness in STRICTNESS:
            problem = SwingUp(task, strictness)
            plans = zip(*plan_swing_ups(problem, max(1, round(seconds / task.dt)), rng), strict=True)
            controllers = [cls._around(problem, states, actions) for states, actions in plans]
            if holding := [controller for controller in controllers if controller._holds(problem, rng)]:
                return max(holding, key=lambda controller: controller._robustness(problem, rng))
        raise ValueError(
            f"found no swing-up that takes {seconds} s and then holds; try more time, or stronger motors"
        )

    @classmethod
    def _around(cls, problem: SwingUp, states: np.ndarray, actions: np.ndarray) -> "TrajectoryController":
        states = np.vstack([states[:-1], np.zeros_like(states[0])])
        actions = np.vstack([actions, np.zeros_like(actions[0])])
        by_state, by_action = problem.model.linearize(states, actions)
        # Dear actions give low gains, which saturate late and are easier to imitate.
        state_cost = np.diag(np.where(np.arange(states.shape[1]) % 2, 0.02, 0.3))
        action_cost = np.eye(actions.shape[1])
        _, cost_to_go = problem.balance(state_cost)
        gains = np.empty((*actions.shape, states.shape[1]))
        for t in reversed(range(len(states))):
            a, b = by_state[t], by_action[t]
            gains[t] = -np.linalg.solve(action_cost + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a)
            closed = a + b @ gains[t]
            cost_to_go = state_cost + gains[t].T @ action_cost @ gains[t] + closed.T @ cost_to_go @ closed
        return cls(states, actions, gains, problem.angles)

    def _share_held(self, problem: SwingUp, rng: np.random.Generator, noise: float, pushes: float) -> float:
        """Of trials that swing up under these disturbances, and are then left to balance."""
        task, planned = problem.task, len(self.states)
        states = problem.hanging + noise * self.angles * rng.standard_normal((TRIAL_STARTS, len(self.angles)))
        held = np.ones(TRIAL_STARTS, bool)
        settling, holding = (round(seconds / task.dt) for seconds in (SETTLING_SECONDS, BALANCE_SECONDS))
        for step in range(planned + settling + holding):
            actions = self.command(states, np.full(TRIAL_STARTS, step))
            if step < planned + settling:
                actions += pushes * rng.standard_normal(actions.shape)
            else:
                held &= task.on_target(states.T)
            states = problem.model.step(states, actions)
            held &= np.logical_not(task.off_limits(states.T))
            states[~held] = 0  # a lost trial could otherwise spin up until it overflows
            if not held.any():
                break
        return float(held.mean())

    def _holds(self, problem: SwingUp, rng: np.random.Generator) -> bool:
        return self._share_held(problem, rng, problem.task.start_noise, 0.0) >= HELD_SHARE

    def _robustness(self, problem: SwingUp, rng: np.random.Generator) -> float:
        """The share of rough trials that hold, less a little for needing strong feedback."""
        return float(
            self._share_held(problem, rng, TRIAL_NOISE, TRIAL_PUSHES) / np.mean(self.gains**2) ** 0.1
        )

    def fits(self, task: Task) -> bool:
        """Whether the plan is one of this plant's motions, and not another's."""
        reached = SwingUp(task).model.step(self.states[:-2], self.actions[:-2])
        return bool(np.allclose(reached, self.states[1:-1], rtol=0, atol=1e-4))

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
