"""A classical swing-up, with no learning: pump energy into the pole, then catch it with LQR."""

import numpy as np
from scipy.linalg import solve_continuous_are

from agents import evaluate

CART, POLE, LENGTH, GRAVITY, MAX_FORCE = 1.0, 0.1, 1.0, 9.8, 10.0
INERTIA, MOMENT = POLE * LENGTH**2 / 3, POLE * LENGTH / 2  # of a uniform rod about its end

# Near upright the equations are linear: mass_matrix @ (x'', theta'') = (force, gravity's torque).
inverse_mass = np.linalg.inv([[CART + POLE, MOMENT], [MOMENT, INERTIA]])
A, B = np.zeros((4, 4)), np.zeros((4, 1))
A[0, 1] = A[2, 3] = 1
A[1::2, 2] = inverse_mass[:, 1] * MOMENT * GRAVITY
B[1::2, 0] = inverse_mass[:, 0]
GAINS = B.T @ solve_continuous_are(A, B, np.diag([10.0, 1.0, 100.0, 1.0]), np.eye(1))


def control(observation: np.ndarray) -> np.ndarray:
    x, x_dot, theta, theta_dot = observation
    if abs(theta) < 0.8:
        return -GAINS @ observation / MAX_FORCE
    # The pole's energy is 0 at rest upright. Accelerating the cart changes it at the rate
    # -MOMENT * x'' * theta_dot * cos(theta), which tells which way to push.
    energy = INERTIA * theta_dot**2 / 2 + MOMENT * GRAVITY * (np.cos(theta) - 1)
    pump = np.clip(40 * energy, -MAX_FORCE, MAX_FORCE) * np.copysign(1, theta_dot * np.cos(theta))
    return np.array([pump - 2 * x - 2 * x_dot]) / MAX_FORCE  # and a spring keeps it on the track


print(evaluate(control, "CartPoleSwingUp-v0"))
