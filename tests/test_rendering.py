import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from helpers import CART_POLE, IDS, TRIPLE, run_python

from pendulum_envs import rendering
from pendulum_envs.rendering import pygame


def where(frame, colour):
    """The columns and rows of the pixels of a colour."""
    return np.nonzero((frame == colour).all(axis=2))[::-1]


def frame_at(state, action=0.0):
    env = gym.make(CART_POLE, render_mode="rgb_array")
    env.reset(options={"state": state})
    env.step([action])
    return env.render()


@pytest.mark.parametrize("env_id", IDS)
def test_frames_are_fresh_and_follow_the_state(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    assert where(first, rendering.LINKS[0])[1].mean() > rendering.HEIGHT / 2  # it hangs
    for _ in range(20):
        env.step(np.ones(env.action_space.shape, env.action_space.dtype))
        last = env.render()
    assert (last.shape, last.dtype) == ((400, 640, 3), np.uint8)
    assert (first != last).any() and (env.render() == last).all()
    env.reset(seed=0)
    assert (env.render() == first).all()  # no trail is left over


def test_the_pole_leans_and_the_force_points_the_stated_way():
    frame = frame_at([0, 0, 0.8, 0], action=-1.0)
    columns, rows = where(frame, rendering.LINKS[0])
    assert columns.mean() > 340 and rows.mean() < 180
    assert where(frame, rendering.PUSH)[0].mean() < 300
    assert len(where(frame, rendering.LIMIT)[0]) > 0


@pytest.mark.parametrize("x", [-500, -3, 40, 1e8])
def test_a_cart_off_the_track_stays_in_view(x):
    assert len(where(frame_at([x, 0, 0, 0]), rendering.LINKS[0])[0]) > 300


def test_rgb_array_opens_no_display_and_no_sound_device():
    code = f"""
import gymnasium as gym, pendulum_envs
env = gym.make({CART_POLE!r}, render_mode="rgb_array"); env.reset(); env.render()
import pygame; print(pygame.display.get_init(), pygame.mixer.get_init())"""
    assert run_python("-c", code, env={"SDL_VIDEODRIVER": "none such"}).split() == ["False", "None"]


@pytest.mark.parametrize("mode", ["rgb_array", "human"])
def test_closing_one_env_or_quitting_pygame_leaves_another_working(mode):
    kept, closed = (gym.make(TRIPLE, render_mode=mode) for _ in range(2))
    for env in (kept, closed):
        env.reset()
        env.render()
    for disturb in (closed.close, closed.close, *[pygame.display.quit, pygame.quit] * 3):
        disturb()
        kept.step(0)
        assert not kept.unwrapped.window.closed if mode == "human" else kept.render().any()
    kept.close()


def test_a_close_event_closes_its_own_window_only():
    first, second = (gym.make(TRIPLE, render_mode="human").unwrapped for _ in range(2))
    first.reset()
    second.reset()
    pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=second.window._window))
    first.step(0)
    second.step(0)
    assert (first.window.closed, second.window.closed) == (False, True)
    first.close()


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
