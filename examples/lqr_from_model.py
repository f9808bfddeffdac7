"""Balance any of the rigid plants by LQR, with the model's exact derivatives at upright."""

import gymnasium as gym
import numpy as np
from scipy.linalg import solve_discrete_are

from pendulum_envs import make_model

ENV_IDS = ("FurutaSwingUp-v0", "AcrobotSwingUp-v0", "CartTriplePoleSwingUp-v0")


def lqr_gains(env_id: str) -> np.ndarray:
    """The best action near upright is `-gains @ state`."""
    model = make_model(env_id)
    upright = np.zeros(model.state_size)
    A, B = model.linearize(upright, np.zeros(model.action_size))
    Q = np.eye(model.state_size)  # the cost of the state
    R = 100 * np.eye(model.action_size)  # the cost of the action
    cost_to_go = solve_discrete_are(A, B, Q, R)
    return np.linalg.solve(R + B.T @ cost_to_go @ B, B.T @ cost_to_go @ A)


def balance(env_id: str, gains: np.ndarray) -> np.ndarray:
    """The state after 500 steps, from a start that is a little off upright."""
    env = gym.make(env_id)
    start = np.full(env.observation_space.shape, 0.02)
    observation, _ = env.reset(options={"state": start})
    for _ in range(500):
        observation, *_ = env.step(-gains @ observation)
    return env.unwrapped.state


for env_id in ENV_IDS:
    state = balance(env_id, lqr_gains(env_id))
    print(env_id, "is upright" if np.abs(state).max() < 0.01 else "fell")
