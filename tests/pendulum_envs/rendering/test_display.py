"""An env's render modes."""

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest

from tests.helpers import CART_POLE, TRIPLE, run_python


def test_rgb_array_opens_no_display_and_no_sound_device():
    code = f"""
import gymnasium as gym, pendulum_envs
env = gym.make({CART_POLE!r}, render_mode="rgb_array"); env.reset(); env.render()
import pygame; print(pygame.display.get_init(), pygame.mixer.get_init())"""
    assert run_python("-c", code, env={"SDL_VIDEODRIVER": "none such"}).split() == ["False", "None"]


def test_record_video(tmp_path):
    env = gym.wrappers.RecordVideo(gym.make(TRIPLE, render_mode="rgb_array", max_episode_steps=10), "videos")
    env.reset()
    for _ in range(10):
        env.step(1)
    env.close()
    assert iio.imread(next(tmp_path.glob("videos/*.mp4"))).shape[1:] == (400, 640, 3)


def test_a_batch_draws_what_single_envs_draw():
    frames = []
    for mode in ("sync", "vector_entry_point"):
        envs = gym.make_vec(CART_POLE, 2, mode, render_mode="rgb_array")
        envs.reset(seed=0)
        envs.step(np.array([[1.0], [-1.0]]))
        frames.append(envs.render())
    np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_rendering_without_a_mode_warns(make):
    env = make(CART_POLE)
    env.reset()
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render() is None
