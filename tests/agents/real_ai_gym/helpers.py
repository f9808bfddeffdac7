"""The leaderboard's run and score, written apart from the planner's."""

import gymnasium as gym
import numpy as np


def leaderboard_run(act, env_id, **constants):
    env = gym.make(env_id, dt=0.002, max_episode_steps=5000, start_noise=0.0, **constants)
    observation, _ = env.reset(seed=0)
    states, actions = [env.unwrapped.state.copy()], []
    for _ in range(5000):
        actions.append(act(observation))
        observation, *_ = env.step(actions[-1])
        states.append(env.unwrapped.state.copy())
    return np.array(states), np.array(actions)[:, 0]


def performance(states, actions, joint):
    """The board's formula, term by term, in its own coordinates."""
    theta1, spin1, theta2, spin2 = states.T
    torques, joints = 6 * actions, np.unwrap([theta1, theta2 - theta1])
    up = 0.2 * np.cos(theta1) + 0.3 * np.cos(theta2) > 0.45
    terms = [
        0.002 * (np.flatnonzero(~up)[-1] + 1) / 20,
        np.abs(torques * np.diff(joints[joint])).sum() / 60,
        0.002 * np.sum(torques**2) / 20,
        np.diff(torques).std() / 0.1,
        0.002 * np.sum(spin1**2 + (spin2 - spin1) ** 2) / 400,
    ]
    return up[-1] * (1 - np.mean(np.tanh(np.pi * np.array(terms))))
