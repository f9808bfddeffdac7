"""Paints pixel observations: the strokes of `tasks.observations`, as smooth grey lines on black."""

import functools
import math

import numpy as np

from pendulum_envs.engine.jit import kernel
from pendulum_envs.engine.threads import run_in_parts, threads_for
from pendulum_envs.tasks.observations import STROKE


@kernel
def _paint_stroke(stroke: np.ndarray, frame: np.ndarray) -> None:
    """A pixel is lit by how far its centre lies inside the line, so motion of less than a pixel shows."""
    x0 = stroke[0]
    y0 = stroke[1]
    dx = stroke[2] - x0
    dy = stroke[3] - y0
    reach = stroke[4] + 0.5
    grey = stroke[5]
    height, width = frame.shape
    inverse_square = 1 / max(dx * dx + dy * dy, 1e-12)
    top = max(min(y0, y0 + dy) - reach, 0.0)
    bottom = min(max(y0, y0 + dy) + reach + 1, height)
    left = max(min(x0, x0 + dx) - reach, 0.0)
    right = min(max(x0, x0 + dx) + reach + 1, width)
    if not (top < bottom and left < right):  # out of view, or not a number
        return
    for row in range(int(top), int(bottom)):
        for column in range(int(left), int(right)):
            x = column + 0.5 - x0
            y = row + 0.5 - y0
            along = min(max((x * dx + y * dy) * inverse_square, 0.0), 1.0)
            square = (x - along * dx) ** 2 + (y - along * dy) ** 2
            if square < reach * reach:
                cover = min(reach - math.sqrt(square), 1.0)
                frame[row, column] = frame[row, column] + cover * (grey - frame[row, column]) + 0.5


@kernel
def _paint_frames(strokes: np.ndarray, frames: np.ndarray, first: int, last: int) -> int:
    for index in range(first, last):
        for stroke in strokes[index]:
            _paint_stroke(stroke, frames[index])
    return 0


def paint(observations: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """A stack of frames for each row of strokes."""
    frames = np.zeros((len(observations) * shape[0], *shape[1:]), np.uint8)
    strokes_a_frame = observations.shape[1] // shape[0] // len(STROKE)
    strokes = observations.reshape(len(frames), strokes_a_frame, len(STROKE))
    work = functools.partial(_paint_frames, strokes, frames)
    run_in_parts(work, len(frames), threads_for(frames.size / 20, len(frames)))
    return frames.reshape(len(observations), *shape)
