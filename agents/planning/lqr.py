"""The linear-quadratic regulator, for a plant `x' = a x + b u` with a cost of 1 on each squared action."""

import numpy as np
from scipy.linalg import solve_discrete_are


def _best_gains(a: np.ndarray, b: np.ndarray, next_cost_to_go: np.ndarray) -> np.ndarray:
    action_cost = np.eye(b.shape[1])
    return -np.linalg.solve(action_cost + b.T @ next_cost_to_go @ b, b.T @ next_cost_to_go @ a)


def riccati_step(
    a: np.ndarray, b: np.ndarray, state_cost: np.ndarray, next_cost_to_go: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One step back in time: the gains of `u = gains x`, and the cost to go from this step on."""
    gains = _best_gains(a, b, next_cost_to_go)
    closed_loop = a + b @ gains
    cost_to_go = state_cost + gains.T @ gains + closed_loop.T @ next_cost_to_go @ closed_loop
    return gains, cost_to_go


def steady_lqr(a: np.ndarray, b: np.ndarray, state_cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gains and the cost to go over an endless horizon, which `riccati_step` leaves unchanged."""
    cost_to_go = solve_discrete_are(a, b, state_cost, np.eye(b.shape[1]))
    return _best_gains(a, b, cost_to_go), cost_to_go
