"""A classical swing-up, with no learning: pump energy into the pole, then catch it with LQR."""

import numpy as np
from scipy.linalg import solve_continuous_are

from agents import evaluate

CART_MASS = 1.0
POLE_MASS = 0.1
POLE_LENGTH = 1.0
GRAVITY = 9.8
MAX_FORCE = 10.0
CATCH_ANGLE = 0.8  # rad from upright, within which LQR takes over

# Those of a uniform rod about its end.
INERTIA = POLE_MASS * POLE_LENGTH**2 / 3
MOMENT = POLE_MASS * POLE_LENGTH / 2

# Near upright the equations are linear: mass_matrix @ (x'', theta'') = (force, gravity's torque).
mass_matrix = np.array([[CART_MASS + POLE_MASS, MOMENT], [MOMENT, INERTIA]])
inverse_mass = np.linalg.inv(mass_matrix)
per_force = inverse_mass[:, 0]
per_angle = inverse_mass[:, 1] * MOMENT * GRAVITY

# So the state (x, x_dot, theta, theta_dot) changes at the rate A @ state + B * force.
A = np.array(
    [
        [0, 1, 0, 0],
        [0, 0, per_angle[0], 0],
        [0, 0, 0, 1],
        [0, 0, per_angle[1], 0],
    ]
)
B = np.array([[0], [per_force[0]], [0], [per_force[1]]])
Q = np.diag([10.0, 1.0, 100.0, 1.0])  # the cost of the state
R = np.eye(1)  # the cost of the force
GAINS = B.T @ solve_continuous_are(A, B, Q, R)


def pole_energy(theta: float, theta_dot: float) -> float:
    """It is 0 at rest upright."""
    return INERTIA * theta_dot**2 / 2 + MOMENT * GRAVITY * (np.cos(theta) - 1)


def control(observation: np.ndarray) -> np.ndarray:
    x, x_dot, theta, theta_dot = observation
    if abs(theta) < CATCH_ANGLE:
        return -GAINS @ observation / MAX_FORCE

    # Accelerating the cart changes the energy at the rate -MOMENT * x'' * theta_dot * cos(theta),
    # which tells which way to push.
    strength = np.clip(40 * pole_energy(theta, theta_dot), -MAX_FORCE, MAX_FORCE)
    direction = np.copysign(1, theta_dot * np.cos(theta))
    spring = 2 * x + 2 * x_dot  # keeps the cart on the track
    return np.array([strength * direction - spring]) / MAX_FORCE


result = evaluate(control, "CartPoleSwingUp-v0")
print(result)
