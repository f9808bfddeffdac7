"""Small agents, envs and callbacks for FastPPO's tests."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import BaseCallback

from agents import FastPPO, SwingUpFeatures, make_vec_env
from agents.ppo.products import HAS_BFLOAT16
from tests.helpers import CART_DOUBLE, COUPLED

PROBES = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)
MIRRORED = {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}}
CASES = {
    "separate": (CART_DOUBLE, {}, {"net_arch": {"pi": [80, 7], "vf": [33]}}),
    "shared and mirrored": (COUPLED, {}, {"net_arch": [64, 128, 20], "share_trunk": True, **MIRRORED}),
    "discrete": (COUPLED, {"discrete_actions": 3}, {"net_arch": [40]}),
    "discrete and mirrored": (COUPLED, {"discrete_actions": 2}, {"share_trunk": True, **MIRRORED}),
    "several choices": (spaces.MultiDiscrete([3, 2, 4], start=[-1, 0, 5]), {}, {"share_trunk": True}),
    "switches": (spaces.MultiBinary(3), {}, {}),
    "uneven box": (spaces.Box(np.float32([-2, 10]), np.float32([6, 10.5])), {}, {}),
    "linear": (CART_DOUBLE, {}, {"net_arch": [], "normalize_features": False}),
}
needs_bfloat16 = pytest.mark.skipif(not HAS_BFLOAT16, reason="this CPU has no bfloat16")
precisions = pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=needs_bfloat16)])


def batch(n_envs=19):
    return make_vec_env(CART_DOUBLE, n_envs, max_episode_steps=48)


def build(env=None, **settings):
    return FastPPO("MlpPolicy", env or batch(), **{"seed": 0, "n_epochs": 2} | settings)


def after_a_rollout(case, **settings):
    """An agent that has learned a little, and holds a rollout that it has not learned from."""
    source, env_kwargs, policy_kwargs = CASES[case]
    if isinstance(source, spaces.Space):
        env = env_util.make_vec_env(lambda: Noise(action_space=source), 53)
    else:
        env = make_vec_env(source, 53, max_episode_steps=17, start_noise=1.0, **env_kwargs)
    settings = {"n_steps": 47, "n_epochs": 1, "learning_rate": 3e-3, "ent_coef": 0.05} | settings
    agent = FastPPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=0, **settings).learn(4000)
    agent.collect_rollouts(agent.env, agent._init_callback(None), agent.rollout_buffer, agent.n_steps)
    return agent


def flat(agent, name):
    array = getattr(agent.rollout_buffer, name)
    return th.as_tensor(array.reshape(-1, *array.shape[2:]))


class Bandit(gym.Env):
    """Episodes of one step, with a reward for the action that the observation asks for."""

    def __init__(self, observation_space, action_space, observations, best):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.best = observations, best

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.case = self.np_random.integers(2)
        return self.observations[self.case], {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observations[self.case], -np.abs(action - self.best[self.case]).sum(), True, False, {}


class Noise(gym.Env):
    """Random observations and rewards, with a time limit of 7 steps."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = spaces.Box(-1, 1, (3,)) if observation_space is None else observation_space
        self.action_space = action_space or spaces.Discrete(2)
        self.observation_space.seed(0)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), self.np_random.random(), False, self.steps == 7, {}


class On(BaseCallback):
    """Calls each of these functions with itself, at the event of that name."""

    def __init__(self, **functions):
        super().__init__()
        self.functions = functions

    def _call(self, event):
        if event in self.functions:
            self.functions[event](self)
        return True

    def _on_rollout_start(self):
        self._call("rollout_start")

    def _on_step(self):
        return self._call("step")

    def _on_rollout_end(self):
        self._call("rollout_end")
