CartPoleSwingUp-v0:
  policy: MlpPolicy
  n_timesteps: 60000
  n_envs: 32
  n_steps: 50
  batch_size: 400
  learning_rate: 0.002
  gamma: 0.9
  env_kwargs:
    observation: trig
    action_repeat: 10
