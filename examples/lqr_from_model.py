"""Balance any of the rigid plants by LQR, with the model's exact derivatives at upright."""

import gymnasium as gym
import numpy as np
from scipy.linalg import solve_discrete_are

from pendulum_envs import make_model

for env_id in ("FurutaSwingUp-v0", "AcrobotSwingUp-v0", "CartTriplePoleSwingUp-v0"):
    model = make_model(env_id)
    upright = np.zeros(model.state_size)
    A, B = model.linearize(upright, np.zeros(model.action_size))
    Q, R = np.eye(model.state_size), 100 * np.eye(model.action_size)
    cost_to_go = solve_discrete_are(A, B, Q, R)
    gains = np.linalg.solve(R + B.T @ cost_to_go @ B, B.T @ cost_to_go @ A)

    env = gym.make(env_id)
    observation, _ = env.reset(options={"state": upright + 0.02})
    for _ in range(500):
        observation, *_ = env.step(-gains @ observation)
    print(env_id, "is upright" if np.abs(observation).max() < 0.01 else "fell")
