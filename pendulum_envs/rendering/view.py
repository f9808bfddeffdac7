"""One view of any pose. It draws into NumPy arrays and needs no display."""

import functools
import math
from collections import deque
from itertools import pairwise
from typing import Any

import numpy as np

from pendulum_envs.rendering.shapes import (
    Surface,
    Vector2,
    bar,
    canvas_of,
    disc,
    draw,
    outline,
    polygon,
    pygame,
    text,
)
from pendulum_envs.tasks.pose import Pose

PAPER = (250, 250, 247)
INK = (45, 52, 64)
FAINT = (208, 212, 218)
LIMIT = (214, 69, 65)
PUSH = (235, 137, 32)
TRAIL = (120, 110, 220)
LINKS = [(43, 108, 196), (32, 158, 150), (110, 180, 80), (196, 160, 40)]
TRAIL_SECONDS = 0.8
TRAIL_POINTS = 80
LABELS = ("step", "height", "return")
# Sizes below are in pixels of a 640x400 frame, and scale with it.
CART_MARGIN = 110  # between the cart and the edge, with room for the force's arrow


def _looks(pose: Pose, *rest: Any) -> tuple[Any, ...]:
    """All that a view's scale and background depend on."""
    return list(pose.lengths), pose.track, pose.arm and pose.arm[1], *rest


class View:
    """Draws the frames of one env, and remembers where its tip has been."""

    def __init__(self, pose: Pose, size: tuple[int, int], overlay: bool, dt: float) -> None:
        self._looks = _looks(pose, size, overlay, dt)
        self._overlay = overlay
        self._centre = Vector2(size) / 2
        self._origin = self._centre
        pen = min(size[0] / 640, size[1] / 400)
        self._pen = pen
        self._size = functools.cache(lambda pixels: max(1, round(pixels * pen)))
        self._text = functools.cache(lambda words: text(words, max(4, round(22 * pen)), INK))
        half_width, half_height = pose.extent()
        fits_width = (self._centre.x - 60 * pen) / half_width
        fits_height = (self._centre.y - 22 * pen) / half_height
        self._scale = float(min(fits_width, fits_height))  # pixels a metre
        self._trail_steps = max(2, min(TRAIL_POINTS, round(TRAIL_SECONDS / dt)))
        self._trail: deque[tuple[int, Vector2]] = deque(maxlen=self._trail_steps)
        self._background = np.full((size[1], size[0], 3), PAPER, np.uint8)
        self._draw_background(canvas_of(self._background), pose)

    def suits(self, pose: Pose, *rest: Any) -> bool:
        """False once the plant's size has changed."""
        return self._looks == _looks(pose, *rest)

    def draw(self, pose: Pose, step: int, height: float, episode_return: float) -> np.ndarray:
        frame = self._background.copy()
        canvas = canvas_of(frame)
        joints = [self._pixels(point) for point in pose.joints()]
        # The camera stands still until the cart leaves the track, and then follows it.
        still = max(pose.track * self._scale, self._centre.x - CART_MARGIN * self._pen)
        beyond = joints[0].x - min(max(joints[0].x, -still), still)
        origin = self._centre if pose.arm else self._centre - Vector2(beyond, 0)
        self._origin = origin
        if self._overlay:
            self._draw_trail(canvas, origin, step, joints[-1])
        joints = [origin + joint for joint in joints]
        if pose.cart is not None:
            self._draw_track(canvas, origin, pose.track)
        if self._overlay:
            self._draw_force(canvas, joints[0], pose)
        self._draw_base(canvas, joints[0], pose)
        self._draw_links(canvas, joints)
        if self._overlay:
            self._draw_torques(canvas, joints, pose)
            self._draw_goal(canvas, pose)
            self._draw_numbers(canvas, [str(step), f"{height:.2f}", f"{episode_return:.1f}"])
        return frame

    def to_pixels(self, point: np.ndarray) -> Vector2:
        """Where a point, in m to the right and up, is in the last frame."""
        return self._origin + self._pixels(point.tolist())

    def to_metres(self, pixel: Vector2) -> np.ndarray:
        return np.array(pixel - self._origin) * (1, -1) / self._scale

    def _pixels(self, point: tuple[float, float]) -> Vector2:
        return Vector2(point[0], -point[1]) * self._scale

    def _draw_background(self, canvas: Surface, pose: Pose) -> None:
        centre = self._centre
        turn = np.linspace(0, math.tau, 120, endpoint=False)
        if pose.arm is not None:
            outline(canvas, FAINT, [centre + self._pixels(pose.arm_end(angle)) for angle in turn])
            bar(canvas, FAINT, centre, centre + Vector2(0, 1.6 * pose.arm[1] * self._scale), self._size(44))
            for side in (-1, 1):
                disc(canvas, LIMIT, centre + self._pixels(pose.arm_end(side * pose.track)), self._size(4))
        else:
            draw.line(canvas, FAINT, (0, centre.y), (2 * centre.x, centre.y))
            if pose.cart is None:
                reach = Vector2(sum(pose.lengths) * self._scale, 0)
                outline(canvas, FAINT, [centre + reach.rotate_rad(angle) for angle in turn])
        for line, label in enumerate(LABELS if self._overlay else ()):
            canvas.blit(self._text(label), Vector2(14, 12 + 19 * line) * self._pen)

    def _draw_trail(self, canvas: Surface, origin: Vector2, step: int, tip: Vector2) -> None:
        if self._trail and step <= self._trail[-1][0] and (step, tip) != self._trail[-1]:
            self._trail.clear()  # a new episode
        if not self._trail or step > self._trail[-1][0]:
            self._trail.append((step, tip))
        points = [origin + point for when, point in self._trail if step - when < self._trail_steps]
        stride = len(points) // 12 + 1
        for first in range(0, len(points) - 1, stride):
            colour = pygame.Color(PAPER).lerp(TRAIL, min(1, (first + stride) / len(points)))
            piece = points[first : first + stride + 1]
            outline(canvas, colour, piece + piece[::-1])  # there and back, for an open line

    def _draw_track(self, canvas: Surface, origin: Vector2, half_length: float) -> None:
        y = origin.y
        width = 2 * self._centre.x
        post = self._size(18)
        spacing = self._scale * 2 ** math.ceil(math.log2(40 * self._pen / self._scale))
        for tick in range(int(width / spacing) + 1):
            x = origin.x % spacing + tick * spacing
            draw.line(canvas, FAINT, (x, y), (x, y + post / 2))
        ends = [
            min(max(origin.x + side * half_length * self._scale, -post), width + post) for side in (-1, 1)
        ]
        draw.line(canvas, INK, (ends[0], y), (ends[1], y), self._size(3))
        for x in ends:
            draw.line(canvas, LIMIT, (x, y - post), (x, y + post), self._size(4))

    def _draw_force(self, canvas: Surface, base: Vector2, pose: Pose) -> None:
        if abs(pose.force) > 0.02:
            ahead = Vector2(1, 0)
            if pose.arm is not None:  # along the arm's circle
                ahead = self._pixels(pose.arm_end(pose.arm[0] + math.pi / 2)).normalize()
            direction = ahead * math.copysign(self._pen, pose.force)
            end = base + direction * (28 + 44 * abs(pose.force))
            bar(canvas, PUSH, base, end, self._size(5))
            self._draw_arrowhead(canvas, end, direction * 13)

    def _draw_base(self, canvas: Surface, base: Vector2, pose: Pose) -> None:
        if pose.cart is not None:
            half = Vector2(26, 13) * self._pen
            draw.rect(canvas, INK, (base - half, 2 * half), border_radius=self._size(5))
        if pose.arm is not None:
            bar(canvas, INK, self._centre, base, self._size(8))
            disc(canvas, INK, self._centre, self._size(11))

    def _draw_links(self, canvas: Surface, joints: list[Vector2]) -> None:
        for link, (start, end) in enumerate(pairwise(joints)):
            bar(canvas, LINKS[link % len(LINKS)], start, end, self._size(8))
        for joint in joints[:-1]:
            disc(canvas, INK, joint, self._size(7))
            disc(canvas, PAPER, joint, self._size(3))
        disc(canvas, TRAIL, joints[-1], self._size(7))

    def _draw_torques(self, canvas: Surface, joints: list[Vector2], pose: Pose) -> None:
        for joint, torque in zip(joints, pose.torques, strict=False):
            if abs(torque) > 0.05:  # an arc over the joint, clockwise for a positive torque
                spokes = [Vector2(0, -self._pen).rotate(torque * degrees) for degrees in range(-80, 81, 20)]
                arc = [joint + 17 * spoke for spoke in spokes] + [joint + 15.5 * s for s in spokes[::-1]]
                polygon(canvas, PUSH, arc)
                ahead = spokes[-1].rotate(math.copysign(90, torque))
                self._draw_arrowhead(canvas, joint + 16 * spokes[-1], ahead * 8)

    def _draw_goal(self, canvas: Surface, pose: Pose) -> None:
        """An arrow in each link's colour, up or down."""
        right = 2 * self._centre.x - 26 * self._pen * len(pose.goal)
        if pose.goal:
            canvas.blit(self._text("goal"), (right - 52 * self._pen, 20 * self._pen))
        for link, sign in enumerate(pose.goal):
            middle = Vector2(right + 26 * self._pen * link, 28 * self._pen)
            way = Vector2(0, -sign * self._pen)
            bar(canvas, LINKS[link % len(LINKS)], middle - 14 * way, middle + 2 * way, self._size(6))
            self._draw_arrowhead(canvas, middle + way, 14 * way, LINKS[link % len(LINKS)])

    @staticmethod
    def _draw_arrowhead(canvas: Surface, base: Vector2, direction: Vector2, colour: Any = PUSH) -> None:
        side = direction.rotate(90) * 0.6
        polygon(canvas, colour, [base + direction, base + side, base - side])

    def _draw_numbers(self, canvas: Surface, numbers: list[str]) -> None:
        for line, number in enumerate(numbers):
            x = 128 * self._pen
            for glyph in map(self._text, reversed(number)):
                x -= glyph.get_width()
                canvas.blit(glyph, (x, (12 + 19 * line) * self._pen))
