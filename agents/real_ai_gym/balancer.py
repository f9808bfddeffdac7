"""An acrobot's balance that stands noise on the speeds, and gives way to a fallback away from upright.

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

STATE_COST = 1e-6  # beside 1 on the action: the lowest gains that balance

# These two have an entry for each coordinate: the lean, the bend, the momentum and the bend's speed.
GAIN_FACTORS = np.array([1.0, 1.0, 1.1, 1.3])  # on LQR's gains: more damping stands more delay
REACH = np.array([0.2, 2.7, 0.37, 1.7])  # where it hands over; the speeds in units of the fastest fall's rate
DEEPEST_SINK = 0.7  # it also hands over where the centre of mass has sunk by this share of its height

# The limit on the speeds' part of the action, given as the lean that would ask for as much.
LIMIT_AT_REST = 0.0025
LIMIT_BY_LEAN = 1.5
LIMIT_BY_BEND = 0.05


def _row_sums(values: th.Tensor) -> th.Tensor:
    return values.sum(dim=1, keepdim=True)


class Balancer(th.nn.Module):
    """For two links with a motor at the elbow. Its buffers come from `fit`, or from a stored model."""

    moments: th.Tensor  # each link's share in the centre of mass
    inertias: th.Tensor  # each link's share in the momentum: directly, and through the other link
    gains: th.Tensor
    reach: th.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("moments", th.ones(2))
        self.register_buffer("inertias", th.ones(2, 2))
        self.register_buffer("gains", th.ones(4))
        self.register_buffer("reach", th.ones(4))

    def _coordinates(self, states: th.Tensor) -> th.Tensor:
        angles = states[:, 0::2]
        spins = states[:, 1::2]
        direct, coupled = self.inertias.unbind()
        lean = _row_sums(self.moments * angles.sin())
        bend = angles[:, 1:] - angles[:, :1]
        momentum = _row_sums((direct + coupled * bend.cos()) * spins)
        bend_speed = spins[:, 1:] - spins[:, :1]
        return th.cat([lean, bend, momentum, bend_speed], dim=1)

    def _share(self, states: th.Tensor, coordinates: th.Tensor) -> th.Tensor:
        """The balancer's share in the action: 1 upright, a half at its reach, and soon 0 beyond."""
        sink = 1 - _row_sums(self.moments * states[:, 0::2].cos())
        distance = _row_sums((coordinates / self.reach) ** 2) + (sink / DEEPEST_SINK) ** 2
        return 1 / (1 + distance * distance * distance)

    def _action(self, coordinates: th.Tensor) -> th.Tensor:
        lean = coordinates[:, :1].abs()
        bend = coordinates[:, 1:2].abs()
        limit = self.gains[:1].abs() * (LIMIT_AT_REST + LIMIT_BY_LEAN * lean + LIMIT_BY_BEND * bend)
        terms = self.gains * coordinates
        by_angles = _row_sums(terms[:, :2])
        by_speeds = _row_sums(terms[:, 2:])
        return (by_angles + limit * th.tanh(by_speeds / limit)).clamp(-1, 1)

    def forward(self, observations: th.Tensor, fallback: th.Tensor) -> th.Tensor:
        """The balancer's actions near upright, blending into the `fallback` actions away from it."""
        coordinates = self._coordinates(observations)
        share = self._share(observations, coordinates)
        return share * self._action(coordinates) + (1 - share) * fallback

    def fit(self, task: ChainSwingUp) -> None:
        """Work out the coordinates, the gains and the reach for this acrobot."""
        problem = SwingUp(task)
        moments = task.plant.moments()
        self.moments[:] = th.tensor(moments) / sum(moments)
        mass_matrix: np.ndarray = np.array(task.plant.mass_matrix([0.0, 0.0], [1.0, 1.0]))  # upright
        inertias = np.array([mass_matrix.diagonal(), [mass_matrix[0, 1]] * 2])
        self.inertias[:] = th.as_tensor(inertias / mass_matrix.sum())

        # LQR's gains are on the state. The coordinates' Jacobian carries them over.
        state_gains, _ = problem.balance(STATE_COST * np.eye(4))
        jacobian = th.autograd.functional.jacobian(self._coordinates, th.zeros(1, 4)).reshape(4, 4).numpy()
        self.gains[:] = th.as_tensor(GAIN_FACTORS * np.linalg.solve(jacobian.T, state_gains[0]))

        by_state, _ = problem.linearize_upright()
        fastest_fall = np.log(np.abs(np.linalg.eigvals(by_state)).max()) / problem.model.dt  # in 1/s
        self.reach[:] = th.as_tensor(REACH * [1, 1, fastest_fall, fastest_fall])
