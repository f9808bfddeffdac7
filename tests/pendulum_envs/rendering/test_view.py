import gymnasium as gym
import numpy as np
import pytest

from pendulum_envs.rendering import view as rendering
from pendulum_envs.rendering.shapes import pygame
from tests.helpers import CART_POLE, IDS, TRANSITIONS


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
