"""What a planner needs of a task: its model, where it starts, and which values are angles."""

import numpy as np
from scipy.linalg import solve_discrete_are

from pendulum_envs.model import Model
from pendulum_envs.physics.arithmetic import wrap
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.rigid import RigidTask


class SwingUp:
    """From hanging to upright, where every value of the state is 0.

    `strictness` scales the cost of missing upright at the end, against that of effort.
    """

    def __init__(self, task: Task, strictness: float = 1.0) -> None:
        if not isinstance(task, RigidTask) or task.told():
            raise ValueError("planning needs a cart-pole, a rigid chain or a rotary pendulum to swing up")
        needed = {
            "observation": "angles",
            "sensors": 0,
            "discrete_actions": None,
            "action_repeat": 1,
            "action_delay": 0,
        }
        for name, value in needed.items():
            if getattr(task, name) != value:
                raise ValueError(f"planning needs {name}={value!r}, but the env has {getattr(task, name)!r}")
        self.task, self.model = task, Model(task)
        self.angles = np.array([channel.periodic for channel in task.channels()])
        self.hanging, self.strictness = np.pi * self.angles, strictness
        # The planner's constants suit links of a metre or more in all. Shorter ones swing this much faster.
        self.pace = max(1.0, sum(link.length for link in task.plant.links) ** -0.5)

    def balance(self, state_cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """LQR at upright, with a cost of 1 on each action: its gains and its cost to go."""
        a, b = self.model.linearize(np.zeros_like(self.hanging), np.zeros(self.task.n_motors))
        action_cost = np.eye(self.task.n_motors)
        cost_to_go = solve_discrete_are(a, b, state_cost, action_cost)
        return -np.linalg.solve(action_cost + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a), cost_to_go


def difference(states: np.ndarray, others: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The shortest way from `others` to `states`."""
    gap = states - others
    return np.where(angles, wrap(gap), gap)
