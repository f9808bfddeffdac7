"""The episodes that `ae-pixels` trains on. Scores never use them."""

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.vec_env import NativeWrapper, Outcome
from pendulum_envs.checks import check_number


class EndWhenBlank(NativeWrapper):
    """Ends an episode at its first black frame, after which there is nothing to learn from.

    It reads only frames and rewards. The returns in the infos stay the env's.

    :param venv: a batch from `make_vec_env`, with `observation="pixels"`
    :param living_reward: is added to each reward. Where the env's rewards are negative it must outweigh
        them, or leaving the picture would pay
    """

    def __init__(self, venv: VecEnv, living_reward: float = 0.0) -> None:
        super().__init__(venv)
        if not is_image_space(venv.observation_space):
            raise ValueError('EndWhenBlank reads frames: make the env with observation="pixels"')
        check_number("living_reward", living_reward)
        self.living_reward = living_reward

    def advance(self, actions: np.ndarray) -> Outcome:
        observations, rewards, terminated, truncated, info = self.venv.advance(actions)
        blank = observations[:, -1].reshape(self.num_envs, -1).max(axis=1) == 0
        terminated = terminated | (blank & ~truncated)
        return Outcome(observations, rewards + self.living_reward, terminated, truncated, info)
