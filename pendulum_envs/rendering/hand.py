"""A hand on the pendulum, which pulls or knocks it. Points are in the picture's plane: m right and up."""

import math
from typing import NamedTuple

import numpy as np

from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.rigid import RigidTask

BASE = -1  # the cart, or the end of a rotary arm
# The hand is sized by the plant, so that it feels alike on a 13 cm pole and on a 2 m chain.
EARTH = 9.8
SAG = 0.1  # of the links' length: how far the plant's whole weight would stretch the hand's spring
HAND_MASSES = 10.0  # a knock comes from a body of this many times the plant's mass


class Grip(NamedTuple):
    link: int  # or BASE
    share: float = 1.0  # of the way from its joint to its end


class Hand:
    """Each method that moves the plant returns the state after that."""

    def __init__(self, task: Task, state: np.ndarray) -> None:
        self._task = task
        self._state = np.array(state)
        self._reach = float(sum(task.resting_pose.lengths))
        self._mass = 1.0  # of a plant that has no masses, whose links then count as 1 kg each
        if isinstance(task, RigidTask):
            self._mass = sum(link.mass for link in task.plant.links) + (getattr(task, "cart_mass", 0) or 0)

    @staticmethod
    def can_move(task: Task) -> bool:
        return "pushes" not in task.ignored_arguments()

    def place(self, grip: Grip) -> np.ndarray:
        return self._place(grip, self._state)

    def nearest(self, point: np.ndarray) -> Grip:
        joints = self._joints(self._state)
        grips = []
        for link, along in enumerate(np.diff(joints, axis=0)):
            share = (point - joints[link]) @ along / max(along @ along, 1e-12)
            grips.append(Grip(link, min(max(share, 0.2), 1.0)))  # at its very joint, a link has no lever
        if isinstance(self._task, RigidTask) and self._task.plant.first_link:
            grips.append(Grip(BASE))
        return min(grips, key=lambda grip: math.dist(point, self.place(grip)))

    def pull(self, grip: Grip, target: np.ndarray, seconds: float) -> np.ndarray:
        """A critically damped spring, stepped implicitly, so that even a light link cannot make it ring."""
        stiffness = self._mass * EARTH / (SAG * self._reach)
        drag = 2 * math.sqrt(stiffness * self._mass) + stiffness * seconds
        at_rest = stiffness / drag * (target - self.place(grip))  # the velocity at which its force is 0
        return self._hit(grip, at_rest - self._velocity(grip, self._state), drag * seconds)

    def knock(self, link: int, away_from: np.ndarray, strength: float) -> np.ndarray:
        """Across the link, at its end. A strength of 1 is the speed of a fall by half the links' length."""
        grip = Grip(link)
        joints = self._joints(self._state)
        along = np.array([0.0, 1.0]) if link == BASE else joints[link + 1] - joints[link]
        across = np.array([along[1], -along[0]]) / max(math.hypot(*along), 1e-12)
        side = (self.place(grip) - away_from) @ across
        speed = math.copysign(strength * math.sqrt(EARTH * self._reach), side)
        return self._hit(grip, speed * across, HAND_MASSES * self._mass)

    def _hit(self, grip: Grip, velocity: np.ndarray, mass: float) -> np.ndarray:
        """The grip collides, without a bounce, with a `mass` that moves at `velocity` relative to it."""
        kicks = self._kicks()
        before = self._velocity(grip, self._state)
        effects = np.array([self._velocity(grip, self._state + kick) - before for kick in kicks])
        mobility = effects.T @ effects  # the grip's change of velocity for a unit of impulse
        impulse = np.linalg.solve(mobility + np.eye(2) / mass, velocity)
        return self._state + effects @ impulse @ kicks

    def _kicks(self) -> np.ndarray:
        """Independent changes of the state's speeds, a row each, all with the same kinetic energy."""
        task = self._task
        state = self._state.tolist()
        if not isinstance(task, RigidTask):
            spins = enumerate(1 / np.array(task.resting_pose.lengths))
            return np.array([task.pushed(state, link, spin) for link, spin in spins]) - self._state
        plant = task.plant
        kicks = np.zeros((plant.size, len(state)))
        masses = np.array(plant.mass_matrix(*plant.sines_and_cosines(state)), float)
        kicks[:, 1 : 2 * plant.size : 2] = np.linalg.inv(np.linalg.cholesky(masses))
        return kicks

    def _velocity(self, grip: Grip, state: np.ndarray) -> np.ndarray:
        task = self._task
        if isinstance(task, RigidTask):
            seconds = 1e-6
            size = 2 * task.plant.size
            later = state.copy()
            later[0:size:2] += seconds * state[1:size:2]
        else:  # only the task knows which values of its state are speeds
            seconds = task.dt / task.substeps
            later = np.array(task.substep(state.tolist(), [0.0] * task.n_motors))
        return (self._place(grip, later) - self._place(grip, state)) / seconds

    def _place(self, grip: Grip, state: np.ndarray) -> np.ndarray:
        joints = self._joints(state)
        if grip.link == BASE:
            return joints[0]
        return joints[grip.link] + grip.share * (joints[grip.link + 1] - joints[grip.link])

    def _joints(self, state: np.ndarray) -> np.ndarray:
        return np.array(self._task.pose(state.tolist(), [0.0] * self._task.n_motors).joints(), float)
