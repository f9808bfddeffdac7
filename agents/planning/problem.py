"""What a planner needs of a task: its model, where it starts, and which values are angles."""

import numpy as np

from agents.planning.lqr import steady_lqr
from pendulum_envs.model import Model
from pendulum_envs.physics.arithmetic import wrap
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.rigid import RigidTask

# With these, an observation is the state, and an action reaches the motors as it is and at once.
_REQUIRED_OPTIONS = {
    "observation": "angles",
    "sensors": 0,
    "discrete_actions": None,
    "action_repeat": 1,
    "action_delay": 0,
}


class SwingUp:
    """From hanging to upright, where every value of the state is 0.

    :param task: a cart-pole, a rigid chain or a rotary pendulum
    :param strictness: scales the cost of missing upright at the end, against that of effort
    """

    def __init__(self, task: Task, strictness: float = 1.0) -> None:
        if not isinstance(task, RigidTask) or task.exact_readings():
            raise ValueError("planning needs a cart-pole, a rigid chain or a rotary pendulum to swing up")
        for name, value in _REQUIRED_OPTIONS.items():
            if getattr(task, name) != value:
                raise ValueError(f"planning needs {name}={value!r}, but the env has {getattr(task, name)!r}")
        self.task = task
        self.strictness = strictness
        self.model = Model(task)
        self.is_angle = np.array([channel.periodic for channel in task.channels()])
        self.hanging = np.pi * self.is_angle
        # The planner's constants suit links of a metre or more in all. Shorter ones swing this much faster.
        total_length = sum(link.length for link in task.plant.links)
        self.pace = max(1.0, total_length**-0.5)

    def linearize_upright(self) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of a step by the state and by the action, at rest upright."""
        return self.model.linearize(np.zeros_like(self.hanging), np.zeros(self.task.n_motors))

    def balance(self, state_cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """LQR at upright: its gains and its cost to go."""
        a, b = self.linearize_upright()
        return steady_lqr(a, b, state_cost)

    def from_upright(self, states: np.ndarray) -> np.ndarray:
        """The shortest way from upright to `states`."""
        return difference(states, np.zeros(1), self.is_angle)


def difference(states: np.ndarray, others: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
    """The shortest way from `others` to `states`."""
    gap = states - others
    return np.where(is_angle, wrap(gap), gap)
