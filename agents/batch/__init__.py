"""Our envs as an SB3 `VecEnv`, and fast ways to step any `VecEnv`."""
