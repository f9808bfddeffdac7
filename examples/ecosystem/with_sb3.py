"""SB3's PPO, SAC and DQN on the native batch."""

from stable_baselines3 import DQN, PPO, SAC

from agents import evaluate, make_vec_env

ENV_ID = "CartPoleSwingUp-v0"
OPTIONS = {"observation": "trig", "action_repeat": 10}

ppo = PPO(
    "MlpPolicy",
    make_vec_env(ENV_ID, 32, **OPTIONS),
    learning_rate=2e-3,
    n_steps=50,
    batch_size=400,
    gamma=0.9,
    seed=0,
)
ppo.learn(60_000)
print("PPO", evaluate(ppo, ENV_ID, **OPTIONS))

sac = SAC(
    "MlpPolicy",
    make_vec_env(ENV_ID, 8, **OPTIONS),
    learning_rate=2e-3,
    gamma=0.9,
    policy_kwargs={"net_arch": [64, 64]},
    seed=0,
)
sac.learn(24_000)
print("SAC", evaluate(sac, ENV_ID, **OPTIONS))

TRIPLE = "TriplePendulum-v0"
TRIPLE_OPTIONS = {"observation": "trig", "action_repeat": 5}
dqn = DQN(
    "MlpPolicy",
    make_vec_env(TRIPLE, 8, **TRIPLE_OPTIONS),
    learning_rate=2e-3,
    gamma=0.9,
    train_freq=1,
    target_update_interval=400,
    seed=0,
)
dqn.learn(24_000)
print("DQN", evaluate(dqn, TRIPLE, **TRIPLE_OPTIONS))
