"""skrl's PPO on the native batch."""

import gymnasium as gym
import torch
from skrl.agents.torch.ppo import PPO, PPO_CFG
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from skrl.utils.model_instantiators.torch import deterministic_model, gaussian_model

from agents import evaluate

ENV_ID = "pendulum_envs/CartPoleSwingUp-v0"
OPTIONS = {"observation": "trig", "action_repeat": 10}

set_seed(0)
batch = gym.make_vec(ENV_ID, 32, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP, **OPTIONS)
env = wrap_env(batch)
spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": env.device}
layers = [{"name": "net", "input": "OBSERVATIONS", "layers": [64, 64], "activations": "tanh"}]
models = {
    "policy": gaussian_model(**spaces, network=layers, output="ACTIONS"),
    "value": deterministic_model(**spaces, network=layers, output="ONE"),
}
config = PPO_CFG(rollouts=50, mini_batches=4, discount_factor=0.9, learning_rate=3e-3, value_clip=0)
config.experiment.write_interval = 0
config.experiment.checkpoint_interval = 0
memory = RandomMemory(memory_size=config.rollouts, num_envs=env.num_envs, device=env.device)
agent = PPO(models=models, memory=memory, cfg=config, **spaces)
trainer_config = {"timesteps": 2500, "headless": True, "disable_progressbar": True}
SequentialTrainer(env=env, agents=agent, cfg=trainer_config).train()


@torch.no_grad()
def act(observation):
    inputs = {"observations": torch.tensor(observation[None], device=env.device)}
    mean_actions = models["policy"].compute(inputs)[0]
    return mean_actions[0].cpu().numpy()


print("PPO", evaluate(act, ENV_ID, **OPTIONS))
