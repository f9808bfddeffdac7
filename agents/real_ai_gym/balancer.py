"""An acrobot's balance that stands noise on the speeds, and gives way to another law away from upright.

It is LQR in coordinates that stay meaningful with the elbow bent: the lean of the centre of mass, and the
angular momentum about the pivot. An acrobot needs high gains on the speeds, which turn their noise into a
shaking elbow. So the speeds' part of the action is limited to about what the angles, which are measured well,
make plausible. Noise then only weakens the damping.

The constants come from a search by CMA-ES on one trained network. None has a unit.
"""

import numpy as np
import torch as th

from agents.planning.problem import SwingUp
from pendulum_envs.tasks.chains import ChainSwingUp

# Each has an entry for the lean, the bend, the momentum and the bend's speed.
BEYOND_LQR = np.array([1.0, 1.0, 1.1, 1.3])  # more damping stands more delay
REACH = np.array([0.2, 2.7, 0.37, 1.7])  # where it hands over; the speeds in units of the fastest fall's rate
LOWEST = 0.7  # likewise: how far the centre of mass may sink, as a share of its height
ALLOWED, ALLOWED_BY_LEAN, ALLOWED_BY_BEND = 0.0025, 1.5, 0.05  # the speeds' part, as a lean that asks as much
STATE_COST = 1e-6  # beside 1 on the action: the lowest gains that balance


class Balancer(th.nn.Module):
    """For two links. Unless it has been fitted to a motor at the elbow, the other law acts everywhere."""

    moments: th.Tensor  # each link's share in the centre of mass
    inertias: th.Tensor  # each link's share in the momentum: its own, and that through the other link
    gains: th.Tensor
    reach: th.Tensor
    in_use: th.Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, shape in {"moments": (2,), "inertias": (2, 2), "gains": (4,), "reach": (4,)}.items():
            self.register_buffer(name, th.ones(shape))
        self.register_buffer("in_use", th.tensor(0.0))

    def _coordinates(self, states: th.Tensor) -> th.Tensor:
        angles, spins = states[:, 0::2], states[:, 1::2]
        bend, (own, coupled) = angles[:, 1:] - angles[:, :1], self.inertias.unbind()
        lean = (self.moments * angles.sin()).sum(dim=1, keepdim=True)
        momentum = ((own + coupled * bend.cos()) * spins).sum(dim=1, keepdim=True)
        return th.cat([lean, bend, momentum, spins[:, 1:] - spins[:, :1]], dim=1)

    def forward(self, observations: th.Tensor, other: th.Tensor) -> th.Tensor:
        coordinates = self._coordinates(observations)
        sunk = 1 - (self.moments * observations[:, 0::2].cos()).sum(dim=1, keepdim=True)
        distance = ((coordinates / self.reach) ** 2).sum(dim=1, keepdim=True) + (sunk / LOWEST) ** 2
        share = self.in_use / (1 + distance * distance * distance)

        lean, bend = coordinates[:, :1].abs(), coordinates[:, 1:2].abs()
        limit = self.gains[:1].abs() * (ALLOWED + ALLOWED_BY_LEAN * lean + ALLOWED_BY_BEND * bend)
        parts = self.gains * coordinates
        by_angles, by_speeds = parts[:, :2].sum(dim=1, keepdim=True), parts[:, 2:].sum(dim=1, keepdim=True)
        own = (by_angles + limit * th.tanh(by_speeds / limit)).clamp(-1, 1)
        return share * own + (1 - share) * other

    def fit(self, task: ChainSwingUp) -> None:
        problem = SwingUp(task)
        plant, model = task.plant, problem.model
        masses: np.ndarray = np.array(plant.mass_matrix([0.0, 0.0], [1.0, 1.0]))
        self.moments[:] = th.tensor(plant.moments()) / sum(plant.moments())
        self.inertias[:] = th.as_tensor(np.array([masses.diagonal(), [masses[0, 1]] * 2]) / masses.sum())

        (by_state,), _ = problem.balance(STATE_COST * np.eye(4))
        slopes = th.autograd.functional.jacobian(self._coordinates, th.zeros(1, 4)).reshape(4, 4).numpy()
        self.gains[:] = th.as_tensor(BEYOND_LQR * np.linalg.solve(slopes.T, by_state))
        step, _ = model.linearize(np.zeros(4), np.zeros(1))
        fastest_fall = np.log(np.abs(np.linalg.eigvals(step)).max()) / model.dt
        self.reach[:] = th.as_tensor(REACH * [1, 1, fastest_fall, fastest_fall])
        self.in_use.fill_(task.driven_joints == (1,))
