CartPoleSwingUp-v0:
  policy: NGnetPolicy
  n_timesteps: 300000
  learning_rate: 9.0
