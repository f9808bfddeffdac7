"""RLlib's PPO on the native batch, on this machine alone."""

import os
import tempfile
from pathlib import Path

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on every system, this binds Ray to loopback

import gymnasium as gym
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from agents import evaluate

ENV_ID = "pendulum_envs/CartPoleSwingUp-v0"
OPTIONS = {"observation": "trig", "action_repeat": 10}

# Even with usage statistics off, Ray asks the clouds' metadata addresses where it runs, unless it finds
# a cluster description in the home folder. So it gets a home folder with an empty cluster.
home = tempfile.TemporaryDirectory()
Path(home.name, "ray_bootstrap_config.yaml").write_text("max_workers: 0")
os.environ["HOME"] = home.name
os.environ["USERPROFILE"] = home.name

ray.init(address="local", include_dashboard=False, num_cpus=1, _node_ip_address="127.0.0.1")
ppo = (
    PPOConfig()
    .environment(ENV_ID, env_config=OPTIONS)
    .env_runners(
        num_env_runners=0,
        num_envs_per_env_runner=16,
        gym_env_vectorize_mode=gym.VectorizeMode.VECTOR_ENTRY_POINT,
    )
    .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64], vf_share_layers=False))
    .training(
        lr=2e-3,
        gamma=0.9,
        train_batch_size_per_learner=1600,
        minibatch_size=400,
        num_epochs=8,
        vf_clip_param=1e4,
    )
    .debugging(seed=0)
    .build_algo()
)
for _ in range(35):
    ppo.train()
module = ppo.get_module()


def act(observation):
    outputs = module.forward_inference({"obs": torch.tensor(observation[None])})
    mean_and_log_std = outputs["action_dist_inputs"][0]
    return mean_and_log_std[:1].numpy()


print("PPO", evaluate(act, ENV_ID, **OPTIONS))
ray.shutdown()
