import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pendulum_envs.rendering import view as rendering
from pendulum_envs.rendering.shapes import pygame
from tests.helpers import CART_POLE, IDS, TRANSITIONS, TRIPLE, run_python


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
    assert where(first, rendering.LINKS[0])[1].mean() > 200 or env_id == TRANSITIONS  # it hangs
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


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_rendering_without_a_mode_warns(make):
    env = make(CART_POLE)
    env.reset()
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render() is None


@pytest.mark.parametrize("env_id", IDS)
def test_drawing_needs_nothing_that_plain_pygame_lacks(env_id, monkeypatch):
    monkeypatch.delattr(pygame.draw, "aacircle")
    monkeypatch.delattr(pygame.draw, "aaline")  # which has no width there
    monkeypatch.delattr(pygame.draw, "aalines")  # which crashes there on our frames
    monkeypatch.delattr(pygame, "Window")
    with gym.make(env_id, render_mode="human") as env:
        env.reset()
        env.step(np.ones(env.action_space.shape, env.action_space.dtype))
        assert not env.unwrapped.window.closed


@pytest.mark.parametrize("env_id", IDS)
def test_a_clean_frame_shows_the_state_and_nothing_else(env_id):
    env = gym.make(env_id, render_mode="rgb_array", render_overlay=False, render_size=(200, 120))
    env.reset(seed=0)
    for _ in range(20):
        env.step(np.ones(env.action_space.shape, env.action_space.dtype))
        moving = env.render()
    env.reset(options={"state": env.unwrapped.state})
    assert moving.shape == (120, 200, 3) and (env.render() == moving).all()
    assert len(where(moving, rendering.LINKS[0])[0]) > 0


def test_the_view_follows_an_assigned_length():
    env, short = (gym.make(CART_POLE, render_mode="rgb_array", pole_length=length) for length in (1.0, 0.3))
    for each in (env, short):
        each.reset(seed=0)
        each.render()
    env.unwrapped.pole_length = 0.3
    env.reset(seed=0)
    assert (env.render() == short.render()).all()


@given(st.floats(-2.4, 2.4), st.floats(-3.14, 3.14))
def test_pixels_show_where_the_cart_and_the_pole_are(x, theta):
    env = gym.make(CART_POLE, observation="pixels", frame_size=(288, 144), frame_stack=1)
    (frame,) = env.reset(options={"state": [x, 0, theta, 0]})[0]
    scale = (288 / 2 - 5 * 144 / 45) / 2.4
    rows, columns = np.nonzero(frame == 255)
    middle = (columns.mean() + 0.5 - 144) / scale, (72 - rows.mean() - 0.5) / scale
    assume(abs(x + np.sin(theta)) < 2.6)  # or the pole's end is out of view
    assert middle == pytest.approx((x + np.sin(theta) / 2, np.cos(theta) / 2), abs=0.02)


def test_pixels_stack_the_latest_frames_and_show_less_than_a_pixel_of_motion():
    env = gym.make(CART_POLE, observation="pixels", frame_stack=3)
    first, _ = env.reset(options={"state": [0, 0.5, 1, 0]})
    second, third = (env.step([0.0])[0] for _ in range(2))
    assert (first.shape, first.dtype) == ((3, 36, 72), np.uint8) and (first == first[0]).all()
    np.testing.assert_array_equal(third[:2], [first[2], second[2]])
    assert (third[2] != third[1]).any()
    assert not env.reset(options={"state": [1e8, 0, 0, 0]})[0].any()
