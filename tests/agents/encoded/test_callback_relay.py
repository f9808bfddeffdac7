import gymnasium as gym
import pytest
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor

from agents import (
    AEStateWrapper,
)
from tests.agents.encoded.helpers import build, make_env
from tests.helpers import CART_POLE


def test_sb3s_callbacks_save_and_score_the_whole_model(tmp_path):
    single = Monitor(gym.make(CART_POLE, sensors=6, max_episode_steps=5))
    scoring = EvalCallback(single, n_eval_episodes=1, eval_freq=50, best_model_save_path=tmp_path, verbose=0)
    model = build(SAC).learn(200, [scoring, CheckpointCallback(100, tmp_path, save_replay_buffer=True)])
    loaded = AEStateWrapper.load(tmp_path / "rl_model_200_steps", make_env())
    loaded.load_replay_buffer(tmp_path / "rl_model_replay_buffer_200_steps")
    assert loaded.replay_buffer.size() == 99
    assert loaded.learn(20).encoder_updates == model.encoder_updates
    assert AEStateWrapper.load(tmp_path / "best_model").observation_space == single.observation_space
    with pytest.raises(ValueError, match="replay buffer must hold"):
        build(SAC, make_env(sensors=7)).load_replay_buffer(tmp_path / "rl_model_replay_buffer_200_steps")
    assert build().learn(1000, lambda *_: False).num_timesteps == 2
