import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from agents import (
    RECIPES,
    AEStateWrapper,
    evaluate,
    make_agent,
)
from tests.helpers import CART_POLE


class Blindfolded(VecEnv):
    """Plain Gymnasium envs that give frames and rewards and nothing else, with the recipe's episodes."""

    def __init__(self, recipe):
        envs = [gym.make(recipe.env_id, **recipe.env_kwargs) for _ in range(recipe.n_envs)]
        self._resets = [lambda seed=None, env=env: env.reset(seed=seed)[0] for env in envs]
        self._steps = [lambda action, env=env: env.step(action)[:4] for env in envs]
        self._living_reward = recipe.training_wrapper.keywords["living_reward"]
        super().__init__(len(envs), envs[0].observation_space, envs[0].action_space)

    def reset(self):
        return np.array([reset(seed) for reset, seed in zip(self._resets, self._seeds, strict=True)])

    def step_async(self, actions):
        self._actions = actions

    def step_wait(self):
        rows = []
        for step, reset, action in zip(self._steps, self._resets, self._actions, strict=True):
            frames, reward, _, out_of_time = step(action)
            done = out_of_time or not frames[-1].any()
            info = {"terminal_observation": frames, "TimeLimit.truncated": out_of_time} if done else {}
            rows.append((reset() if done else frames, np.float32(reward + self._living_reward), done, info))
        *arrays, infos = zip(*rows, strict=True)
        return *map(np.array, arrays), infos

    def get_attr(self, attr_name, indices=None):
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = close = None


def test_ae_pixels_trains_on_frames_and_rewards_alone():
    """With the state out of all reach, the run is the same to the last bit."""
    recipe = RECIPES["ae-pixels"].replace(n_envs=4, update_every=200, **{"agent_kwargs.batch_size": 64})
    usual = recipe.build(0).learn(1000)
    blind = AEStateWrapper(env=Blindfolded(recipe), seed=0, frames=2, **recipe.settings).learn(1000)
    lengths = [episode["l"] for episode in usual.ep_info_buffer]
    assert usual.encoder_updates > 2
    assert min(lengths) < 125, "no episode ended on a black frame"
    for name, weights in usual.policy.state_dict().items():
        assert th.equal(weights, blind.policy.state_dict()[name]), name


def test_ae_pixels_is_solved():
    recipe = RECIPES["ae-pixels"]
    agent = make_agent(recipe, seed=0).learn(recipe.total_timesteps)
    assert evaluate(agent, CART_POLE, **recipe.env_kwargs).solved
