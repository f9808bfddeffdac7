"""One pygame view of a chain of links. It draws into NumPy arrays and needs no display."""

import functools
import math
import os
from collections import deque

import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame
from pygame import Vector2, draw

from pendulum_envs.tasks.base import Pose

WIDTH, HEIGHT = 640, 400  # multiples of 16, as video codecs want
PAPER, INK, FAINT = (250, 250, 247), (45, 52, 64), (208, 212, 218)
LIMIT, PUSH, TRAIL = (214, 69, 65), (235, 137, 32), (120, 110, 220)
LINKS = [(43, 108, 196), (32, 158, 150), (110, 180, 80)]
TRAIL_SECONDS, TRAIL_POINTS = 0.8, 80
CART_MARGIN = 110  # pixels between the cart and the edge, with room for the force's arrow
LABELS = ("step", "height", "return")


@functools.cache
def _glyphs() -> dict[str, pygame.Surface]:
    """Rendered once: a font dies when any other library calls `pygame.quit()`, but surfaces live on."""
    pygame.font.init()
    font = pygame.font.Font(None, 22)
    return {text: font.render(text, True, INK) for text in (*"0123456789.-naif", *LABELS)}


def _canvas(frame: np.ndarray) -> pygame.Surface:
    return pygame.image.frombuffer(frame.data, (WIDTH, HEIGHT), "RGB")


def _polygon(canvas: pygame.Surface, colour: tuple[int, int, int], points: list[Vector2]) -> None:
    draw.aalines(canvas, colour, True, points)
    draw.polygon(canvas, colour, points)


def _arrowhead(canvas: pygame.Surface, base: Vector2, direction: Vector2) -> None:
    side = direction.rotate(90) * 0.6
    _polygon(canvas, PUSH, [base + direction, base + side, base - side])


class View:
    """Draws the frames of one env, and remembers where its tip has been."""

    def __init__(self, pose: Pose, dt: float) -> None:
        reach = sum(pose.lengths)
        self._scale = (HEIGHT / 2 - 22) / reach  # pixels a metre
        if pose.cart is not None:
            self._scale = min(self._scale, (WIDTH / 2 - 60) / pose.track)
        self._trail_steps = max(2, min(TRAIL_POINTS, round(TRAIL_SECONDS / dt)))
        self._trail: deque[tuple[int, Vector2]] = deque(maxlen=self._trail_steps)
        self._background = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        self._background[:] = PAPER
        canvas = _canvas(self._background)
        if pose.cart is None:
            draw.aacircle(canvas, FAINT, (WIDTH / 2, HEIGHT / 2), reach * self._scale, 1)
        draw.line(canvas, FAINT, (0, HEIGHT / 2), (WIDTH, HEIGHT / 2))
        for line, label in enumerate(LABELS):
            canvas.blit(_glyphs()[label], (14, 12 + 19 * line))

    def draw(self, pose: Pose, step: int, height: float, episode_return: float) -> np.ndarray:
        frame = self._background.copy()
        canvas = _canvas(frame)
        joints = [Vector2((pose.cart or 0.0) * self._scale, 0)]
        for angle, length in zip(pose.angles, pose.lengths, strict=True):
            joints.append(joints[-1] + Vector2(math.sin(angle), -math.cos(angle)) * length * self._scale)
        # The camera stands still until the cart leaves the track, and then follows it.
        still = max(pose.track * self._scale, WIDTH / 2 - CART_MARGIN)
        origin = Vector2(WIDTH / 2 - joints[0].x + min(max(joints[0].x, -still), still), HEIGHT / 2)
        self._draw_trail(canvas, origin, step, joints[-1])
        joints = [origin + joint for joint in joints]
        if pose.cart is not None:
            self._draw_track(canvas, origin, pose.track)
            self._draw_cart(canvas, joints[0], pose.force)
        self._draw_links(canvas, joints, pose)
        self._draw_numbers(canvas, [str(step), f"{height:.2f}", f"{episode_return:.1f}"])
        return frame

    def _draw_trail(self, canvas: pygame.Surface, origin: Vector2, step: int, tip: Vector2) -> None:
        if self._trail and step <= self._trail[-1][0] and (step, tip) != self._trail[-1]:
            self._trail.clear()  # a new episode
        if not self._trail or step > self._trail[-1][0]:
            self._trail.append((step, tip))
        points = [origin + point for when, point in self._trail if step - when < self._trail_steps]
        stride = len(points) // 12 + 1
        for first in range(0, len(points) - 1, stride):
            colour = pygame.Color(PAPER).lerp(TRAIL, min(1, (first + stride) / len(points)))
            piece = points[first : first + stride + 1]
            draw.aalines(canvas, colour, False, piece)
            draw.aalines(canvas, colour, False, [point + Vector2(0.6, 0.6) for point in piece])

    def _draw_track(self, canvas: pygame.Surface, origin: Vector2, half_length: float) -> None:
        y, spacing = origin.y, self._scale * 2 ** math.ceil(math.log2(40 / self._scale))
        for tick in range(int(WIDTH / spacing) + 1):
            x = origin.x % spacing + tick * spacing
            draw.line(canvas, FAINT, (x, y), (x, y + 9))
        ends = [min(max(origin.x + side * half_length * self._scale, -9), WIDTH + 9) for side in (-1, 1)]
        draw.line(canvas, INK, (ends[0], y), (ends[1], y), 3)
        for x in ends:
            draw.line(canvas, LIMIT, (x, y - 18), (x, y + 18), 4)

    def _draw_cart(self, canvas: pygame.Surface, centre: Vector2, force: float) -> None:
        if abs(force) > 0.02:
            direction = Vector2(math.copysign(1, force), 0)
            end = centre + direction * (28 + 44 * abs(force))
            draw.line(canvas, PUSH, centre, end, 5)
            _arrowhead(canvas, end, direction * 13)
        draw.rect(canvas, INK, (centre.x - 26, centre.y - 13, 52, 26), border_radius=5)

    def _draw_links(self, canvas: pygame.Surface, joints: list[Vector2], pose: Pose) -> None:
        for link in range(len(pose.angles)):
            draw.aaline(canvas, LINKS[link % len(LINKS)], joints[link], joints[link + 1], 8)
        for joint, torque in zip(joints, pose.torques, strict=False):
            draw.aacircle(canvas, INK, joint, 7)
            draw.aacircle(canvas, PAPER, joint, 3)
            if abs(torque) > 0.05:  # an arc over the joint, clockwise for a positive torque
                spokes = [Vector2(0, -1).rotate(torque * degrees) for degrees in range(-80, 81, 20)]
                outline = [joint + 17 * spoke for spoke in spokes] + [joint + 15.5 * s for s in spokes[::-1]]
                _polygon(canvas, PUSH, outline)
                _arrowhead(canvas, joint + 16 * spokes[-1], spokes[-1].rotate(math.copysign(90, torque)) * 8)
        draw.aacircle(canvas, TRAIL, joints[-1], 7)

    def _draw_numbers(self, canvas: pygame.Surface, numbers: list[str]) -> None:
        glyphs = _glyphs()
        for line, number in enumerate(numbers):
            x = 128
            for character in reversed(number):
                x -= glyphs[character].get_width()
                canvas.blit(glyphs[character], (x, 12 + 19 * line))
