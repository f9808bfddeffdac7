"""Smooth shapes and text, drawn with what pygame and pygame-ce both offer."""

import functools
import os
from typing import Any

import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame
from pygame import Surface, Vector2, draw, gfxdraw

__all__ = [
    "Colour",
    "Surface",
    "Vector2",
    "bar",
    "canvas_of",
    "disc",
    "draw",
    "outline",
    "polygon",
    "pygame",
    "text",
]

Colour = tuple[int, int, int]
_HALF = Vector2(0.5, 0.5)


def canvas_of(frame: np.ndarray) -> Surface:
    return pygame.image.frombuffer(frame.data, frame.shape[1::-1], "RGB")


def outline(canvas: Surface, colour: Any, points: list[Vector2]) -> None:
    gfxdraw.aapolygon(canvas, points, colour)  # plain pygame's `draw.aalines` overruns a 24-bit surface


def polygon(canvas: Surface, colour: Colour, points: list[Vector2]) -> None:
    points = [point + _HALF for point in points]  # gfxdraw truncates, and should round
    outline(canvas, colour, points)
    gfxdraw.filled_polygon(canvas, points, colour)


def bar(canvas: Surface, colour: Colour, start: Vector2, end: Vector2, width: float) -> None:
    along = end - start
    if along.length() > 1e-3:
        side = along.normalize().rotate(90) * (width - 1) / 2
        polygon(canvas, colour, [start + side, end + side, end - side, start - side])


@functools.cache
def _disc(colour: Colour, radius: float) -> Surface:
    offsets = np.arange(-int(radius) - 1, int(radius) + 2)
    pixels = np.full((len(offsets), len(offsets), 4), (*colour, 0), np.uint8)
    pixels[..., 3] = 255 * np.clip(radius + 0.5 - np.hypot(offsets, offsets[:, None]), 0, 1)
    return pygame.image.frombuffer(pixels.tobytes(), pixels.shape[:2], "RGBA")


def disc(canvas: Surface, colour: Colour, centre: Vector2, radius: float) -> None:
    corner = int(radius) + 1
    canvas.blit(_disc(colour, radius), (round(centre.x) - corner, round(centre.y) - corner))


@functools.cache
def text(words: str, size: int, colour: Colour) -> Surface:
    """Rendered once: a font dies when any other library calls `pygame.quit()`, but surfaces live on."""
    pygame.font.init()
    return pygame.font.Font(None, size).render(words, True, colour)
