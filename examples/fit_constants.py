"""Fit a rig's unknown constants to a log of its states and actions, by gradients through the model."""

import gymnasium as gym
import numpy as np
import torch as th

from pendulum_envs import make_model

ENV_ID, PIECE = "CartPoleSwingUp-v0", 5  # short pieces, since errors grow fast along a long one
TRUE = {"pole_mass": 0.16, "pole_length": 0.7, "cart_mass": 1.3, "cart_damping": 0.9}

# A stand-in for your rig: six seconds of pushing to and fro, seen through noisy encoders.
rig = gym.make(ENV_ID, observation_noise=0.001, **TRUE)
actions = 0.8 * np.sin(np.arange(600) / 22)[:, None]
log = np.array([rig.reset(seed=0)[0]] + [rig.step(action)[0] for action in actions], float)
log[:, 2] = np.unwrap(log[:, 2])
starts, pieces = th.tensor(log[:-1:PIECE]), th.tensor(log[1:]).reshape(-1, PIECE, 4)

# Logarithms keep the constants positive.
logarithms = th.tensor([0.1, 1.0, 1.0, 0.3], dtype=th.float64).log().requires_grad_()
optimiser = th.optim.LBFGS([logarithms], max_iter=60, line_search_fn="strong_wolfe")


def loss() -> th.Tensor:
    model = make_model(ENV_ID, **dict(zip(TRUE, logarithms.exp(), strict=True)))
    predicted, _ = model.rollout(starts, actions.reshape(-1, PIECE, 1))
    error = (predicted - pieces).square().sum()
    optimiser.zero_grad()
    error.backward()
    return error.detach()


optimiser.step(loss)
for (name, true), found in zip(TRUE.items(), logarithms.exp().tolist(), strict=True):
    print(f"{name}: found {found:.3f}, true {true}")
