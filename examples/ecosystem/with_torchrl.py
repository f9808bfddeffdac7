"""TorchRL's PPO loss on the native batch."""

import gymnasium as gym
import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper, RewardScaling
from torchrl.modules import MLP, IndependentNormal, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from agents import evaluate

ENV_ID = "pendulum_envs/CartPoleSwingUp-v0"
OPTIONS = {"observation": "trig", "action_repeat": 10}

torch.manual_seed(0)
env = GymWrapper(gym.make_vec(ENV_ID, 32, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP, **OPTIONS))
env = env.append_transform(RewardScaling(loc=1.0, scale=0.1))  # to [0, 1]
env.set_seed(0)
network = torch.nn.Sequential(MLP(5, 2, num_cells=[64, 64]), NormalParamExtractor())
actor = ProbabilisticActor(
    TensorDictModule(network, ["observation"], ["loc", "scale"]),
    ["loc", "scale"],
    distribution_class=IndependentNormal,  # the env clips
    return_log_prob=True,
)
critic = ValueOperator(MLP(5, 1, num_cells=[64, 64]))
advantage = GAE(gamma=0.9, lmbda=0.9, value_network=critic, average_gae=True)
loss = ClipPPOLoss(actor, critic, entropy_bonus=False)
optimizer = torch.optim.Adam(loss.parameters(), 3e-3)

for batch in Collector(env, actor, frames_per_batch=1600, total_frames=120_000):
    with torch.no_grad():
        steps = advantage(batch).reshape(-1)
    for _ in range(30):
        parts = loss(steps[torch.randint(len(steps), (400,))])
        optimizer.zero_grad()
        (parts["loss_objective"] + parts["loss_critic"]).backward()
        torch.nn.utils.clip_grad_norm_(loss.parameters(), 1.0)
        optimizer.step()


@torch.no_grad()
def act(observation):
    mean, _ = network(torch.tensor(observation))
    return mean.numpy()


print("PPO", evaluate(act, ENV_ID, **OPTIONS))
