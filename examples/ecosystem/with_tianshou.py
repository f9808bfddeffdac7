"""Tianshou's DQN. Tianshou steps chosen envs of a batch on their own, so it takes single envs."""

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from agents import evaluate

ENV_ID = "pendulum_envs/TriplePendulum-v0"
OPTIONS = {"observation": "trig", "action_repeat": 5}

torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002
envs = DummyVectorEnv([lambda: gym.make(ENV_ID, **OPTIONS)] * 8)
envs.seed(0)
network = Net(state_shape=24, action_shape=2, hidden_sizes=[64, 64])
policy = DiscreteQLearningPolicy(model=network, action_space=envs.action_space[0], eps_training=0.2)
dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=2e-3), gamma=0.9, target_update_freq=50)
dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(dqn, envs, VectorReplayBuffer(50_000, 8), exploration_noise=True),
        max_epochs=1,
        epoch_num_steps=20_000,
        collection_step_num_env_steps=80,
        update_step_num_gradient_steps_per_sample=0.125,
        batch_size=64,
        show_progress=False,
    )
)


def act(observation):
    q_values = network(observation[None])[0]
    return int(q_values.argmax())


print("DQN", evaluate(act, ENV_ID, **OPTIONS))
