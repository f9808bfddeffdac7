"""The window of `watch` and `play`, and the hand that its mouse moves."""

import os
import subprocess
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from Xlib import XK, X
from Xlib.ext import xtest

from agents import evaluate
from agents.cli import window as viewing
from pendulum_envs.rendering import console, window
from pendulum_envs.rendering.hand import BASE, Grip, Hand
from pendulum_envs.rendering.shapes import pygame
from pendulum_envs.rendering.view import INK, LIMIT, LINKS
from tests.helpers import ACROBOT, CART_DOUBLE, CART_POLE, COMMAND, FURUTA, IDS, TRANSITIONS, TRIPLE


def key(code):
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=code))


def mouse(kind, position, button=pygame.BUTTON_LEFT):
    pygame.event.post(pygame.event.Event(kind, pos=position, button=button))


def frames(count):
    for _ in range(count):
        yield


@pytest.fixture
def seat(monkeypatch):
    """`seat.watch(script, ...)` advances a generator after each frame, and presses Esc when that ends."""
    seat, build, show = SimpleNamespace(clock=0.0), console.Console.__init__, window.Window.show

    def sleep(seconds):
        seat.clock += seconds

    def note_the_env(self, env, *rest):
        seat.env = env
        build(self, env, *rest)

    def show_and_act(self, frame, dt):
        seat.frame = frame
        if next(seat.script, "ended") == "ended":
            key(pygame.K_ESCAPE)
        return show(self, frame, dt)

    def watch(script, env_id, episodes=1, policy=lambda _: [0.0], **env_kwargs):
        seat.script = script
        viewing.watch(policy, env_id, episodes, 0, env_kwargs)
        return next(script, "ended") == "ended"

    monkeypatch.setattr(window, "time", SimpleNamespace(sleep=sleep, perf_counter=lambda: seat.clock))
    monkeypatch.setattr(console.Console, "__init__", note_the_env)
    monkeypatch.setattr(window.Window, "show", show_and_act)
    pygame.display.init()
    pygame.event.clear()
    seat.watch = watch
    return seat


@pytest.mark.parametrize("options", [{"max_episode_steps": 60}, {"duration": 60, "action_repeat": 7}])
def test_left_alone_it_plays_its_episodes_in_real_time_and_ends(seat, capsys, options):
    def script():
        key(pygame.K_LALT)  # not one of ours
        yield from frames(1000)

    assert not seat.watch(script(), CART_POLE, 2, lambda _: [0.5], **options)
    returns = evaluate(lambda _: [0.5], CART_POLE, 2, 0, **options).returns
    assert capsys.readouterr().out == "".join(f"return {value:.1f}\n" for value in returns)
    assert seat.clock == pytest.approx(1.2, abs=0.02)


@pytest.mark.parametrize("options", [{"max_episode_steps": 10}, {"duration": 10, "action_repeat": 3}])
def test_an_episode_does_not_end_under_a_hand(seat, options):
    def script():
        mouse(pygame.MOUSEBUTTONDOWN, (330, 200))
        mouse(pygame.MOUSEMOTION, (635, 200))
        yield from frames(60)
        assert seat.env.state[0] > seat.env.track_limit and (seat.frame[375:400] == LIMIT).all(axis=2).any()
        assert seat.env.elapsed >= 60 and seat.env.elapsed * 0.02 == pytest.approx(seat.clock, abs=0.07)

    assert seat.watch(script(), CART_DOUBLE, **options)


def test_pause_next_step_slow_motion_and_reset(seat):
    def script():
        first = seat.env.state
        yield from frames(5)
        key(pygame.K_SPACE)
        yield from frames(5)
        assert seat.env.elapsed == 5
        key(pygame.K_n)
        yield from frames(5)
        assert seat.env.elapsed == 6
        key(pygame.K_r)
        yield from frames(5)
        assert seat.env.elapsed == 0 and (seat.env.state != first).any()
        key(pygame.K_s)
        key(pygame.K_SPACE)
        yield
        before = seat.clock
        yield from frames(10)
        assert seat.env.elapsed == 11 and seat.clock - before == pytest.approx(4 * 10 * 0.02)

    assert seat.watch(script(), CART_DOUBLE)


def test_a_slow_screen_drops_frames_and_not_time(seat):
    def script():
        for _ in range(30):
            seat.clock += 0.05
            yield
        assert seat.env.elapsed * 0.01 == pytest.approx(seat.clock, abs=0.15)

    assert seat.watch(script(), CART_POLE)


def test_keys_choose_the_goal_that_the_policy_is_told(seat):
    def policy(observation):
        told[:] = observation[8:]
        return [0.0]

    def script():
        presses = {pygame.K_UP: [1, 1, 1], pygame.K_2: [1, -1, 1], pygame.K_KP3: [1, -1, -1]}
        for code, goal in (presses | {pygame.K_4: [1, -1, -1], pygame.K_DOWN: [-1, -1, -1]}).items():
            key(code)
            yield from frames(3)
            assert told == goal

    told = []
    assert seat.watch(script(), TRANSITIONS, policy=policy)


@pytest.mark.parametrize("env_id", [CART_POLE, FURUTA, ACROBOT, TRIPLE])
def test_clicks_and_arrows_push_the_way_that_the_picture_says(seat, env_id):
    def moved_by(action):
        key(pygame.K_r)
        yield from frames(2)
        action()
        yield from frames(3)
        return seat.env.task.pose(list(seat.env.state), [0.0]).joints()[-1][0]

    def click(x, button=pygame.BUTTON_LEFT):
        return lambda: [
            mouse(kind, (x, 390), button) for kind in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP)
        ]

    def script():
        nudge = yield from moved_by(click(280))
        assert nudge > 1e-3
        assert (yield from moved_by(click(360))) == pytest.approx(-nudge, rel=0.01)
        assert (yield from moved_by(lambda: key(pygame.K_RIGHT))) == pytest.approx(nudge, rel=0.01)
        assert (yield from moved_by(click(280, pygame.BUTTON_RIGHT))) > 4 * nudge
        assert abs((yield from moved_by(click(280, pygame.BUTTON_WHEELUP)))) < 1e-9

    assert seat.watch(script(), env_id, start_noise=0.0, discrete_actions=None)


@pytest.mark.parametrize("size", [(640, 400), (320, 480)])
def test_a_dragged_tip_comes_to_the_pointer_and_the_keys_are_shown(seat, size):
    def tip():
        rows, columns = np.nonzero((seat.frame == LINKS[0]).all(axis=2))
        return columns[rows.argmax()], rows.max()

    def script():
        assert (seat.frame[size[1] :] != INK).any(axis=2).sum() > 500
        mouse(pygame.MOUSEBUTTONDOWN, (x := tip()[0], y := tip()[1]))
        mouse(pygame.MOUSEMOTION, (x + 60, y))
        yield from frames(80)
        assert tip() == pytest.approx((x + 60, y), abs=6)

    assert seat.watch(script(), CART_POLE, render_size=size)


def test_physics_that_diverges_under_a_hand_starts_again(seat, capsys):
    def script():
        key(pygame.K_s)
        seat.env.state = [0, 0, 1, 1e8, 2, 1e8]
        yield from frames(5)
        assert seat.env.elapsed == 4 and "substeps" in capsys.readouterr().out

    assert seat.watch(script(), CART_DOUBLE)


@given(st.lists(st.floats(-3, 3), min_size=6, max_size=6), st.sampled_from([BASE, 0, 1]), st.floats(0.2, 1))
def test_a_pull_is_an_impulse_at_the_grip(state, link, share):
    """By virtual work, an impulse P there changes each coordinate's momentum by P . d(grip)/d(coordinate)."""
    task = gym.make(CART_DOUBLE).unwrapped.task
    change = Hand(task, state).pull(Grip(link, share), np.array([1.0, 0.5]), 0.02) - state
    momenta = np.array(task.plant.mass_matrix(*task.plant.sines_and_cosines(state))) @ change[1::2]
    levers = (
        np.array([body.length for body in task.plant.links])
        * {BASE: [0, 0], 0: [share, 0], 1: [1, share]}[link]
    )
    slopes = np.array([[1, 0], *(levers * [np.cos(state[2::2]), -np.sin(state[2::2])]).T])
    impulse = np.linalg.lstsq(slopes, momenta, rcond=1e-9)[0]
    assert not change[::2].any() and momenta == pytest.approx(slopes @ impulse, abs=1e-4)


@pytest.mark.parametrize("env_id", IDS)
def test_a_wild_hand_cannot_break_the_physics(env_id):
    env, rng = gym.make(env_id, discrete_actions=None).unwrapped, np.random.default_rng(0)
    env.reset(seed=0)
    corner, heights = 2 * np.array(env.task.resting_pose.extent(), float), []
    for _ in range(10):
        pointer = rng.uniform(-corner, corner)
        grip = Hand(env.task, env.state).nearest(pointer)
        env.state = Hand(env.task, env.state).knock(grip.link, pointer, console.KNOCK)
        for _ in range(10):
            env.state = Hand(env.task, env.state).pull(grip, pointer, env.dt)
            heights.append(env.step(np.zeros(env.action_space.shape))[4]["height"])
    assert np.abs(env.state).max() < 300 and np.ptp(heights) > 0.1 * corner[1]


def test_a_real_window_takes_the_mouse_and_esc(display):
    env = {"DISPLAY": display.get_display_name(), "SDL_VIDEODRIVER": "x11", "PYTHONUNBUFFERED": "1"}
    arguments = [*COMMAND, "play", TRIPLE, "--set", "max_episode_steps=20"]
    with subprocess.Popen(arguments, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "return -60.0\n"  # it hangs still
            children = display.screen().root.query_tree().children
            (shown,) = [child for child in children if child.get_attributes().map_state == X.IsViewable]
            shown.set_input_focus(X.RevertToParent, X.CurrentTime)
            corner, returns = shown.get_geometry(), []
            for _ in range(3):
                for kind, x, y in ((X.ButtonPress, 320, 370), (X.ButtonRelease, 600, 100)):
                    xtest.fake_input(display, X.MotionNotify, x=corner.x + x, y=corner.y + y)
                    display.sync()
                    if kind == X.ButtonRelease:
                        returns.append(float(process.stdout.readline().split()[1]))
                    xtest.fake_input(display, kind, 1)
            assert max(returns) > -55
            xtest.fake_input(display, X.KeyPress, display.keysym_to_keycode(XK.XK_Escape))
            display.sync()
            assert process.wait(60) == 0
        finally:
            process.kill()
