"""Each env's own window."""

import gymnasium as gym
import pytest

from pendulum_envs.rendering.shapes import pygame
from tests.helpers import TRIPLE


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
