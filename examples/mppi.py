"""Model-predictive control by sampling (MPPI): try many noisy plans, and move towards the good ones."""

import numpy as np

from agents import evaluate
from pendulum_envs import make_model

ENV_ID, OPTIONS = "CartPoleSwingUp-v0", {"action_repeat": 4}  # 25 decisions a second
HORIZON, SAMPLES, NOISE, TEMPERATURE = 30, 256, 0.5, 1.0


class MPPI:
    def __init__(self) -> None:
        self.model, self.rng = make_model(ENV_ID, **OPTIONS), np.random.default_rng(0)

    def reset(self) -> None:  # `evaluate` calls it before each episode
        self.plan = np.zeros((HORIZON, 1))

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        plans = np.clip(self.plan + NOISE * self.rng.standard_normal((SAMPLES, HORIZON, 1)), -1, 1)
        states, rewards = self.model.rollout(observation, plans)
        scores = (rewards - 0.1 * states[..., 0] ** 2).sum(axis=1)  # and stay near the middle
        weights = np.exp((scores - scores.max()) / TEMPERATURE)
        best = np.average(plans, axis=0, weights=weights)
        self.plan = np.vstack([best[1:], [0.0]])
        return best[0]


print(evaluate(MPPI(), ENV_ID, n_episodes=5, **OPTIONS))
