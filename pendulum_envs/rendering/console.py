"""A window to play in: it shows an env with the keys below it, and passes the mouse and the keys on to it."""

import contextlib
import math
from typing import Any

import numpy as np

from pendulum_envs.rendering.display import MAX_SIDE, MIN_SIDE
from pendulum_envs.rendering.hand import Grip, Hand
from pendulum_envs.rendering.shapes import Surface, Vector2, bar, canvas_of, disc, pygame, text
from pendulum_envs.rendering.view import INK, LIMIT, PAPER, PUSH, View
from pendulum_envs.rendering.window import Window

# Strengths for `Hand.knock`.
NUDGE = 0.12
KNOCK = 1.0
CLICK_PIXELS = 5  # a press that moves further is a drag
SLOW_MOTION = 4
FRAME_SECONDS = 1 / 60
LONGEST_FRAME_SECONDS = 0.1
PICTURE_SHARE = 400 / 448  # of the window's height; the keys get the rest
_MOUSE_EVENTS = (pygame.MOUSEBUTTONDOWN, pygame.MOUSEMOTION, pygame.MOUSEBUTTONUP)
_DIGITS = {getattr(pygame, f"K_{pad}{digit}"): digit for pad in ("", "KP") for digit in range(1, 10)}


class Console:
    """For one of our envs, unwrapped and in `rgb_array` mode. Its owner steps and resets it.

    With `driven`, the left and right arrow keys are kept for the motors.
    """

    def __init__(self, env: Any, title: str, driven: bool = False) -> None:
        self._env = env
        self._driven = driven
        width, height = env.render_size
        self.window = Window(title, (width, round(height / PICTURE_SHARE)), interactive=True)
        self.used = False  # whether anyone has pressed a key of ours, or a button
        self._paused = False
        self._slow = False
        self._one_step = False
        self._wants_reset = False
        self._pushable = Hand.can_move(env.task)
        self._goals = self._count_goals()
        self._press: tuple[int, int] | None = None  # where the button went down, until that becomes a drag
        self._grip: Grip | None = None
        self._pointer = Vector2()
        self._elapsed = 0  # the env's, at the last call of `wait_for_step`
        self._unshown = 0.0  # seconds since the last frame

    def _count_goals(self) -> int:
        return len(self._env.task.resting_pose.goal) if "goal" in self._env.task.constants() else 0

    def wait_for_step(self, note: str = "") -> bool:
        """Show the env, with a `note`, until its next step is due. False after a reset key, or if closed."""
        # A repeated action stops short at the end of an episode, so the env's own clock is what counts.
        seconds = max(0, self._env.elapsed - self._elapsed) * self._env.dt
        self._elapsed = self._env.elapsed
        self._unshown += seconds * (SLOW_MOTION if self._slow else 1)
        # Frames are left out while drawing cannot keep up, so that time stays real.
        due = self._unshown >= min(FRAME_SECONDS + self.window.lag, LONGEST_FRAME_SECONDS)
        if due or self._paused or not self._elapsed:
            self._show(note)
        while self._paused and not (self._one_step or self._wants_reset or self.window.closed):
            self._unshown = 2 * FRAME_SECONDS
            self._show(note)
        going = not (self._wants_reset or self.window.closed)
        self._one_step = False
        self._wants_reset = False
        if self._grip and not self._press and seconds:
            self._move(self._hand().pull(self._grip, self._target(), seconds))
        return going

    # The picture.

    def _show(self, note: str) -> None:
        width, height = (min(max(side, 2 * MIN_SIDE), MAX_SIDE) for side in self.window.size)
        top = round(height * PICTURE_SHARE)
        self._env.render_size = (width, top)
        frame = np.empty((height, width, 3), np.uint8)
        frame[:top] = self._env.render()
        canvas = canvas_of(frame)
        pen = min(width / 640, top / 400)
        if self._grip and not self._press:
            held = self._view.to_pixels(self._hand().place(self._grip))
            bar(canvas, PUSH, held, self._pointer, max(2, 3 * pen))
            disc(canvas, PUSH, self._pointer, max(2, round(6 * pen)))
        canvas.fill(INK, (0, top, width, height - top))
        self._draw_keys(canvas, top, pen, note)
        seconds = self._unshown
        self._unshown = 0.0
        for event in self.window.show(frame, seconds):
            self._handle(event)

    def _draw_keys(self, canvas: Surface, top: int, pen: float, note: str) -> None:
        moves = ["left, right: drive"] if self._driven else []
        if self._pushable:
            moves += ["drag: pull", "click: nudge" if self._driven else "click, left, right: nudge"]
            moves += ["right click: knock"]
        if self._goals:
            moves += [f"1 to {self._goals}, up, down: goal"]
        clock = ["Space: pause", "N: next step", "S: slow", "R: reset", "Esc: quit"]
        size = max(4, round(19 * pen))
        for line, keys in enumerate((moves, clock)):
            canvas.blit(text("     ".join(keys), size, PAPER), (10 * pen, top + (8 + 20 * line) * pen))
        states = ["paused" if self._paused else "", "slow motion" if self._slow else "", note]
        words = text(", ".join(filter(None, states)), size, LIMIT)
        canvas.blit(words, (10 * pen, top - 20 * pen))

    @property
    def _view(self) -> View:
        return self._env._views[0]

    # The mouse and the keys.

    def _hand(self) -> Hand:
        return Hand(self._env.task, self._env.state)

    def _target(self) -> np.ndarray:
        return self._view.to_metres(self._pointer)

    def _handle(self, event: pygame.event.Event) -> None:
        if event.type == pygame.QUIT:  # which is also what SDL makes of a SIGTERM
            self.window.close()
        elif event.type == pygame.KEYDOWN:
            self.used |= self._on_key(event.key)
        elif self._pushable and event.type in _MOUSE_EVENTS:
            self._on_mouse(event)

    def _on_mouse(self, event: pygame.event.Event) -> None:
        self._pointer = Vector2(event.pos)
        if event.type == pygame.MOUSEMOTION:
            if self._press and self._pointer.distance_to(self._press) > CLICK_PIXELS:
                self._press = None
        elif event.button == pygame.BUTTON_RIGHT and event.type == pygame.MOUSEBUTTONDOWN:
            self._knock(self._hand().nearest(self._target()).link, self._target(), KNOCK)
        elif event.button == pygame.BUTTON_LEFT and event.type == pygame.MOUSEBUTTONDOWN:
            self._grip = self._hand().nearest(self._target())
            self._press = event.pos
            self.used = True
        elif event.button == pygame.BUTTON_LEFT:
            if self._grip and self._press:
                self._knock(self._grip.link, self._target(), NUDGE)
            self._grip = None
            self._press = None

    def _knock(self, link: int, away_from: np.ndarray, strength: float) -> None:
        self._move(self._hand().knock(link, away_from, strength))
        self.used = True

    def _move(self, state: np.ndarray) -> None:
        with contextlib.suppress(ValueError):  # the physics is diverging, and its next step will say so
            self._env.state = state

    def _on_key(self, key: int) -> bool:
        """Returns whether it is one of ours."""
        link = _DIGITS.get(key, math.inf) - 1
        if key in (pygame.K_ESCAPE, pygame.K_q):
            self.window.close()
        elif key == pygame.K_SPACE:
            self._paused = not self._paused
        elif key == pygame.K_n:
            self._paused = True
            self._one_step = True
        elif key == pygame.K_s:
            self._slow = not self._slow
        elif key == pygame.K_r:
            self._wants_reset = True
        elif key in (pygame.K_LEFT, pygame.K_RIGHT):
            if self._pushable and not self._driven:
                last = len(self._env.task.resting_pose.lengths) - 1
                behind = np.array([1.0 if key == pygame.K_LEFT else -1.0, 0.0])
                self._knock(last, self._hand().place(Grip(last)) + behind, NUDGE)
        elif key in (pygame.K_UP, pygame.K_DOWN) and self._goals:
            self._env.goal = [1 if key == pygame.K_UP else -1] * self._goals
        elif link < self._goals:
            self._env.goal = self._env.goal * np.where(np.arange(self._goals) == link, -1, 1)
        else:
            return False
        return True
