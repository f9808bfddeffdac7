"""A planned swing-up under time-varying LQR: a classical controller, and the teacher of `PlanImitation`."""

from dataclasses import dataclass

import numpy as np

from agents.planning.ilqr import plan_swing_ups
from agents.planning.lqr import riccati_step
from agents.planning.problem import SwingUp, difference
from pendulum_envs.checks import check_number
from pendulum_envs.tasks.base import Task

PLAN_SECONDS = (0.1, 60.0)  # the least and the most
STRICTNESS = (1.0, 30.0, 1000.0)  # a plant that is hard to catch needs a plan that arrives more exactly

# Beside 1 on the action. Small costs give low gains, which saturate late and are easy to imitate.
POSITION_COST = 0.3
SPEED_COST = 0.02

# Each plan is tried out in the model.
TRIAL_STARTS = 256
SETTLING_SECONDS = 1.0  # after the plan's end
BALANCE_SECONDS = 5.0  # after that
HELD_SHARE = 0.97  # of trials from the env's own starts; "solved" takes 0.9, so there is room for chance
ROUGH_NOISE = 0.1  # rad at the start: more than the env's, to tell good plans apart
ROUGH_PUSHES = 0.1  # of the motor's limit


def steps_in(seconds: float, task: Task) -> int:
    """The steps of a plan that takes `seconds`."""
    return max(1, round(seconds / task.dt))


@dataclass(frozen=True)
class TrajectoryController:
    """Follows a planned swing-up, and then balances. Make one with `plan`.

    The first three arrays have a row for each step. The last row is the balance, which then stays in force.

    :param states: the planned states
    :param actions: the planned actions
    :param gains: the matrices that turn a deviation from the planned state into a change of the action
    :param angles: for each value of the state, whether it is an angle
    """

    states: np.ndarray
    actions: np.ndarray
    gains: np.ndarray
    angles: np.ndarray

    @classmethod
    def plan(
        cls, task: Task, seconds: float = 3.5, seed: int | np.random.Generator | None = None
    ) -> "TrajectoryController":
        """Of many swing-ups that take `seconds` and then hold, the one that best survives disturbances.

        :param task: the `env.unwrapped.task` of a cart-pole, a rigid chain or a rotary pendulum
        :param seconds: how long the swing-up takes, from 0.1 to 60
        :param seed: for the planner's random guesses and trials
        """
        check_number("seconds", seconds, *PLAN_SECONDS)
        rng = np.random.default_rng(seed)
        for strictness in STRICTNESS:
            problem = SwingUp(task, strictness)
            all_states, all_actions = plan_swing_ups(problem, steps_in(seconds, task), rng)
            holding = []
            for states, actions in zip(all_states, all_actions, strict=True):
                controller = cls._around(problem, states, actions)
                if controller._holds(problem, rng):
                    holding.append(controller)
            if holding:
                return max(holding, key=lambda controller: controller._robustness(problem, rng))
        raise ValueError(
            f"found no swing-up that takes {seconds} s and then holds; try more time, or stronger motors"
        )

    @classmethod
    def _around(cls, problem: SwingUp, states: np.ndarray, actions: np.ndarray) -> "TrajectoryController":
        """Time-varying LQR around one plan, whose last state is replaced by upright at rest."""
        states = np.vstack([states[:-1], np.zeros_like(states[0])])
        actions = np.vstack([actions, np.zeros_like(actions[0])])
        state_size = states.shape[1]
        is_speed = np.arange(state_size) % 2 == 1
        state_cost = np.diag(np.where(is_speed, SPEED_COST, POSITION_COST))

        by_state, by_action = problem.model.linearize(states, actions)
        _, cost_to_go = problem.balance(state_cost)
        gains = np.empty((*actions.shape, state_size))
        for t in reversed(range(len(states))):
            gains[t], cost_to_go = riccati_step(by_state[t], by_action[t], state_cost, cost_to_go)
        return cls(states, actions, gains, problem.is_angle)

    def _share_held(self, problem: SwingUp, rng: np.random.Generator, noise: float, pushes: float) -> float:
        """Of trials that swing up under these disturbances, and are then left to balance."""
        task = problem.task
        disturbed_steps = len(self.states) + round(SETTLING_SECONDS / task.dt)
        balance_steps = round(BALANCE_SECONDS / task.dt)
        states = problem.hanging + noise * self.angles * rng.standard_normal((TRIAL_STARTS, len(self.angles)))
        held = np.ones(TRIAL_STARTS, bool)
        for step in range(disturbed_steps + balance_steps):
            actions = self.command(states, np.full(TRIAL_STARTS, step))
            if step < disturbed_steps:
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
        share = self._share_held(problem, rng, ROUGH_NOISE, ROUGH_PUSHES)
        return float(share / np.mean(self.gains**2) ** 0.1)

    def fits(self, task: Task) -> bool:
        """Whether the plan is a motion of this plant.

        :param task: the plant, as `env.unwrapped.task`
        """
        reached = SwingUp(task).model.step(self.states[:-2], self.actions[:-2])
        return bool(np.allclose(reached, self.states[1:-1], rtol=0, atol=1e-4))

    def _rows(self, steps: np.ndarray) -> np.ndarray:
        return np.minimum(steps, len(self.states) - 1)

    def deviation(self, observations: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """How far each observation is from the plan.

        :param observations: a row for each env
        :param steps: for each env, the steps that its episode has taken
        """
        return difference(observations, self.states[self._rows(steps)], self.angles)

    def command(self, observations: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The actions, before they are clipped to the motors' limits.

        :param observations: a row for each env
        :param steps: for each env, the steps that its episode has taken
        """
        rows = self._rows(steps)
        feedback = np.einsum("eas,es->ea", self.gains[rows], self.deviation(observations, steps))
        return self.actions[rows] + feedback

    def predict(
        self,
        observation: np.ndarray,
        state: np.ndarray | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action and the next `state`, as a recurrent SB3 policy gives them.

        :param observation: one, or a row for each env
        :param state: what the last call returned, which counts the steps. None starts the plan
        :param episode_start: for each env, whether its episode has just begun. None means that none has
        :param deterministic: makes no difference, since the controller never explores
        """
        observations = np.atleast_2d(observation)
        steps = np.zeros(len(observations), int) if state is None else np.asarray(state)
        if episode_start is not None:
            steps = np.where(episode_start, 0, steps)
        actions = np.clip(self.command(observations, steps), -1, 1).astype(np.float32)
        return actions.reshape(*np.shape(observation)[:-1], -1), steps + 1
