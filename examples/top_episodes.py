"""Paper 2's replay buffer in SB3's own DQN. Of all the episodes played, it keeps only the five best."""

from stable_baselines3 import DQN

from agents import TopEpisodesReplayBuffer, make_vec_env

EPISODES = 64
EPISODE_STEPS = 300

agent = DQN(
    "MlpPolicy",
    make_vec_env("TriplePendulum-v0", n_envs=16),
    replay_buffer_class=TopEpisodesReplayBuffer,
    replay_buffer_kwargs={"n_episodes": 5},
    seed=0,
)
agent.learn(total_timesteps=EPISODES * EPISODE_STEPS)
print("kept:", [round(episode_return) for episode_return in agent.replay_buffer.episode_returns])
