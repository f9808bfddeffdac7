"""Small encoded agents, for the tests that need one."""

import io

import numpy as np
from sb3_contrib import ARS
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3

from agents import (
    AEStateWrapper,
    FastPPO,
    NGnetActorCritic,
    make_vec_env,
)
from tests.helpers import CART_POLE

PIXELS = {"observation": "pixels", "action_repeat": 5}


_OFF_POLICY = {"learning_starts": 40, "buffer_size": 400, "batch_size": 16, "train_freq": 10}


_SMALL = {"policy_kwargs": {"net_arch": [8]}}


AGENTS = {
    FastPPO: {"n_steps": 32},
    PPO: {"n_steps": 32, "n_epochs": 1, **_SMALL},
    A2C: {"n_steps": 16, **_SMALL},
    SAC: _OFF_POLICY | _SMALL,
    TD3: _OFF_POLICY | _SMALL,
    DQN: _OFF_POLICY | _SMALL,
    ARS: {"n_delta": 1, "zero_policy": False, **_SMALL},
    NGnetActorCritic: {"warmup_steps": 30, "max_units": 30},
}


def make_env(algorithm=PPO, n_envs=2, **kwargs):
    actions = {"discrete_actions": 3} if algorithm is DQN else {}
    return make_vec_env(CART_POLE, n_envs, max_episode_steps=25, **actions, **kwargs or {"sensors": 6})


def build(algorithm=PPO, env=None, agent_kwargs=None, **changes):
    small = {"latent_dim": 3, "hidden_units": 8, "update_every": 60, "train_states": 64, "seed": 0}
    agent_kwargs = AGENTS.get(algorithm, {}) | (agent_kwargs or {})
    return AEStateWrapper(algorithm, env or make_env(algorithm), agent_kwargs=agent_kwargs, **small | changes)


def seen(env, steps=6):
    env.seed(1)
    env.action_space.seed(1)
    env.reset()
    return np.concatenate(
        [env.step(np.array([env.action_space.sample()] * env.num_envs))[0] for _ in range(steps)]
    )


def act(model, observations):
    return model.predict(observations, deterministic=True)[0]


def reloaded(model, *args, **kwargs):
    model.save(file := io.BytesIO())
    return AEStateWrapper.load(file, *args, **kwargs)
