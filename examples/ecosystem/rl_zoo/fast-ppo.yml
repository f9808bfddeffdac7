FurutaSwingUp-v0:
  policy: MlpPolicy
  n_timesteps: 400000
  n_envs: 64
  gamma: 0.95
  env_kwargs:
    observation: trig
    action_repeat: 4
