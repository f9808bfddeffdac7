"""Swing up the cart-pole by sampling plans (MPPI): try many noisy ones, and move towards the good ones."""

import numpy as np

from agents import evaluate
from pendulum_envs import make_model

ENV_ID = "CartPoleSwingUp-v0"
OPTIONS = {"action_repeat": 4}  # 25 decisions a second
HORIZON = 30  # decisions in a plan
SAMPLES = 256  # plans tried at each decision
NOISE = 0.5
TEMPERATURE = 1.0  # the lower, the more the best plans count


class MPPI:
    def __init__(self) -> None:
        self.model = make_model(ENV_ID, **OPTIONS)
        self.rng = np.random.default_rng(0)

    def reset(self) -> None:
        """`evaluate` calls this before each episode."""
        self.plan = np.zeros((HORIZON, 1))

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        noise = NOISE * self.rng.standard_normal((SAMPLES, HORIZON, 1))
        plans = np.clip(self.plan + noise, -1, 1)
        states, rewards = self.model.rollout(observation, plans)

        cart_positions = states[..., 0]
        scores = (rewards - 0.1 * cart_positions**2).sum(axis=1)  # it should stay near the middle too
        weights = np.exp((scores - scores.max()) / TEMPERATURE)
        best_plan = np.average(plans, axis=0, weights=weights)

        # Take the plan's first action, and start from the rest of it next time.
        self.plan = np.vstack([best_plan[1:], [0.0]])
        return best_plan[0]


result = evaluate(MPPI(), ENV_ID, **OPTIONS)
print(result)
