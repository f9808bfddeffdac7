"""A task's step as a function of any states and actions, and its derivatives, from the native batch."""

import numpy as np

from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.physics.arithmetic import wrap
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.rigid import RigidTask

_NUDGE = 1e-6


class Dynamics:
    """States and actions may have any leading axes."""

    def __init__(self, task: Task) -> None:
        plain = task.observation == "angles" and task.action_repeat == 1
        if not (isinstance(task, RigidTask) and plain) or task.discrete_actions or task.sensors:
            raise ValueError(
                "planning needs a cart-pole or a rigid chain with its default observations and actions"
            )
        self.task = task
        self.angles = np.array([channel.periodic for channel in task.channels()])
        self.hanging = np.pi * self.angles
        self._simulators: dict[int, Simulator] = {}

    def __call__(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        count = states.size // self.task.state_size
        if count not in self._simulators:
            self._simulators[count] = Simulator(self.task, count)
        simulator = self._simulators[count]
        simulator.write(simulator.everyone, simulator.compiled.state_rows, states.reshape(count, -1))
        simulator.step(actions.reshape(count, -1))
        return simulator.states(simulator.everyone).reshape(states.shape)

    def linearise(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next state's derivatives by the state and by the action, for actions inside their limits."""
        size, point = self.task.state_size, np.concatenate([states, actions], axis=-1)
        nudged = point[..., None, :] + _NUDGE * np.eye(point.shape[-1] + 1, point.shape[-1])
        moved = self(nudged[..., :size], nudged[..., size:])
        jacobian = ((moved[..., :-1, :] - moved[..., -1:, :]) / _NUDGE).mT
        return jacobian[..., :size], jacobian[..., size:]


def difference(states: np.ndarray, others: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The shortest way from `others` to `states`."""
    gap = states - others
    return np.where(angles, wrap(gap), gap)
