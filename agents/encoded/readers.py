"""What an encoder reads of an observation: a row of numbers for each frame. Nothing here is learned."""

import math
from collections.abc import Sequence

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from agents.ngnet.ranges import published
from pendulum_envs.compiled import kernel

WORD = 8  # the pixels in a 64-bit word, which one comparison shows to be all black
BLUR = 0.8  # the deviation of a cell's Gaussian, in cells
DEFAULT_CELLS = 16  # along an image's longer side


def is_image(space: spaces.Box) -> bool:
    """Bytes in rows and columns, with or without channels before them."""
    return is_image_space(space) or (space.dtype == np.uint8 and len(space.shape) == 2)


class Reader(th.nn.Module):
    """From (n, *observation shape) to (n, frames, size). The frames are equal parts of an observation."""

    frames: int
    size: int

    def read(self, observations: np.ndarray) -> th.Tensor:
        """As `forward`, from an array."""
        return self(th.tensor(observations, dtype=th.float32))


class VectorReader(Reader):
    """The values themselves, and each of the `angles` as its cosine and its sine."""

    others: th.Tensor
    angles: th.Tensor

    def __init__(self, frames: int, angles: list[bool]) -> None:
        super().__init__()
        self.frames = frames
        self.size = len(angles) + sum(angles)
        self.register_buffer("others", th.tensor(np.flatnonzero(np.logical_not(angles))), persistent=False)
        self.register_buffer("angles", th.tensor(np.flatnonzero(angles)), persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        values = observations.float().reshape(-1, self.frames, len(self.others) + len(self.angles))
        if not len(self.angles):
            return values
        angles = values[:, :, self.angles]
        return th.cat([values[:, :, self.others], angles.cos(), angles.sin()], dim=2)


def _cell_weights(pixels: int, cells: int) -> np.ndarray:
    """Each pixel's weight in each cell: a Gaussian around the cell's centre."""
    distances = (np.arange(pixels)[:, None] + 0.5) * cells / pixels - (np.arange(cells) + 0.5)
    weights = np.exp(-0.5 * (distances / BLUR) ** 2) * (np.abs(distances) < 4 * BLUR)
    return (weights / weights.sum(axis=0).max()).astype(np.float32)


@kernel
def _blur(
    images: np.ndarray,
    words: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add `down.T @ image @ across` to `out`, for each image.

    `words` are the same images as 64-bit words, for skipping what is black. `line` is zeroed scratch space.
    """
    for image in range(len(images)):
        for row in range(images.shape[1]):
            lit = False
            for word in range(words.shape[2]):
                if words[image, row, word] == 0:
                    continue
                lit = True
                for column in range(WORD * word, WORD * word + WORD):
                    grey = np.float32(images[image, row, column])
                    if grey != 0:
                        for cell in range(len(line)):
                            line[cell] += grey * across[column, cell]
            if lit:
                for band in range(down.shape[1]):
                    weight = down[row, band]
                    if weight != 0:
                        for cell in range(len(line)):
                            out[image, band, cell] += weight * line[cell]
                for cell in range(len(line)):
                    line[cell] = 0


class ImageReader(Reader):
    """Each channel, blurred onto a `grid` of columns and rows. `shape` is an observation's.

    Two thin lines a few pixels apart have no pixel in common, so nothing tells a network that they are alike.
    Blurred, they overlap, and the code varies smoothly with them. The grid still shows motion within a pixel.
    """

    down: th.Tensor
    across: th.Tensor

    def __init__(self, frames: int, shape: tuple[int, ...], grid: Sequence[int] | None) -> None:
        super().__init__()
        self.sides = shape[-2:]
        height, width = self.sides
        shrink = min(DEFAULT_CELLS / max(self.sides), 1)
        columns, rows = grid or (math.ceil(shrink * width), math.ceil(shrink * height))
        if columns > width or rows > height:
            raise ValueError(f"image_grid, {grid}, is finer than the image's {width} by {height} pixels")
        self.frames = frames
        self.size = math.prod(shape[:-2]) // frames * columns * rows
        self.register_buffer("down", th.tensor(_cell_weights(height, rows)), persistent=False)
        self.register_buffer("across", th.tensor(_cell_weights(width, columns) / 255), persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        images = observations.float().reshape(-1, *self.sides)
        return (self.down.T @ (images @ self.across)).reshape(-1, self.frames, self.size)

    def read(self, observations: np.ndarray) -> th.Tensor:
        """Several times as fast as `forward` where most pixels are black."""
        down = self.down.numpy()
        across = self.across.numpy()
        # The kernel checks no index, so the images are held against the very arrays that it is given.
        height = len(down)
        width = len(across)
        channels = self.frames * self.size // (down.shape[1] * across.shape[1])
        if observations.shape[-2:] != (height, width) or math.prod(observations.shape[1:-2]) != channels:
            raise ValueError(
                f"the encoder reads images of shape {(channels, height, width)}, "
                f"got a batch of shape {observations.shape}"
            )
        if observations.dtype != np.uint8 or width % WORD:
            return super().read(observations)
        images = np.ascontiguousarray(observations).reshape(-1, height, width)
        out = np.zeros((len(images), down.shape[1], across.shape[1]), np.float32)
        _blur(images, images.view(np.uint64), down, across, np.zeros(across.shape[1], np.float32), out)
        return th.from_numpy(out.reshape(-1, self.frames, self.size))


def frames_and_angles(env: VecEnv, frames: int | None, trig: bool) -> tuple[int, list[bool] | None]:
    """The frames in an observation, unless they are given, and which of its values the env calls angles."""
    shape = env.observation_space.shape or ()
    if frames is None and env.has_attr("frame_stack"):
        (frame_stack,) = env.get_attr("frame_stack", [0])
        if shape[:-2] == (frame_stack,):  # a wrapper may have changed the images since
            frames = frame_stack
    angles = published(env, "observation_periodic") if trig and len(shape) == 1 else None
    return frames or 1, None if angles is None else [bool(angle) for angle in angles]


def make_reader(
    space: spaces.Box, frames: int, image_grid: Sequence[int] | None, angles: Sequence[bool] | None
) -> Reader:
    """The reader for this space. `angles` has an entry for each value of an observation."""
    parts = "channels" if is_image(space) else "values"
    count = math.prod(space.shape[:-2] if is_image(space) else space.shape)
    if count % frames:
        raise ValueError(f"frames must divide the observation's {count} {parts}, got {frames}")
    if is_image(space):
        return ImageReader(frames, space.shape, image_grid)
    if image_grid is not None:
        raise ValueError(f"image_grid is for images of uint8, and the env observes {space}")
    by_frame = np.reshape([False] * count if angles is None else angles, (frames, -1))
    return VectorReader(frames, [bool(column.all()) for column in by_frame.T])
