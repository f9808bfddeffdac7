CartPoleSwingUp-v0:
  policy: NGnetPolicy
  n_timesteps: 500000
  latent_dim: 3
