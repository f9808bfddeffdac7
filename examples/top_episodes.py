"""Paper 2's replay buffer in SB3's own DQN. It keeps only the best episodes."""

from stable_baselines3 import DQN

from agents import TopEpisodesReplayBuffer, make_vec_env

agent = DQN(
    "MlpPolicy",
    make_vec_env("TriplePendulum-v0", n_envs=16),
    replay_buffer_class=TopEpisodesReplayBuffer,
    replay_buffer_kwargs={"n_episodes": 5},
    seed=0,
).learn(total_timesteps=64 * 300)
print("kept:", [round(total) for total in agent.replay_buffer.episode_returns])
