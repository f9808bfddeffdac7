"""Pictures of what an encoder makes of the cart-pole's frames. They are drawn after training."""

import math
from pathlib import Path

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.batch.vec_env import make_batch
from agents.encoded.agent import EncodedAgent
from agents.recipes.actor_critics import CART_POLE
from agents.runs.figures import panels

PLACES, ANGLES = np.linspace(-2.4, 2.4, 41), np.linspace(-math.pi, math.pi, 41)
GRID = np.stack(np.meshgrid(PLACES, ANGLES), axis=-1).reshape(-1, 2)
SHOWN = np.array([(0.05, 3.05), (-1.0, 2.1), (1.5, -1.35), (-1.85, -0.7), (0.65, 0.08)])  # off the grid
DECODER_STEPS = 1000


def _frames(poses: np.ndarray) -> np.ndarray:
    """Stacks of the cart-pole at rest, at each place and angle."""
    states = np.zeros((len(poses), 4))
    states[:, ::2] = poses
    return make_batch(CART_POLE, len(poses), observation="pixels").reset(options={"state": states})[0]


@th.no_grad()
def measure(agent: BaseAlgorithm) -> dict[str, np.ndarray]:
    if not isinstance(agent, EncodedAgent):
        return {}
    coder = agent.policy.coder
    grid, shown = (coder.reader.read(_frames(poses)) for poses in (GRID, SHOWN))
    cells = (len(SHOWN), coder.reader.get_buffer("down").shape[1], -1)
    return {
        "grid_latents": coder.latents(grid)[:, -1].numpy(),
        "shown_latents": coder.latents(shown)[:, -1].numpy(),
        "read": shown[:, -1].reshape(cells).numpy(),
        "reconstructed": agent.trainer.reconstruct(shown)[:, -1].reshape(cells).numpy(),
    }


def _decoded_in_full(grid_latents: np.ndarray, shown_latents: np.ndarray) -> np.ndarray:
    """By a decoder that is fitted now, to the grid's frames. It shows what the code has kept."""
    frames = th.from_numpy(_frames(GRID)[:, -1]) / 255
    mean, (_, sizes, axes) = grid_latents.mean(0), np.linalg.svd(grid_latents - grid_latents.mean(0), False)
    whitening = axes.T / (sizes + 1e-3 * sizes[0]) * math.sqrt(len(frames))
    grid, shown = (th.from_numpy((latents - mean) @ whitening) for latents in (grid_latents, shown_latents))
    with th.random.fork_rng():
        th.manual_seed(0)
        hidden = [th.nn.Linear(grid.shape[1], 128), th.nn.ReLU(), th.nn.Linear(128, 128), th.nn.ReLU()]
        decoder = th.nn.Sequential(*hidden, th.nn.Linear(128, frames[0].numel()))
        optimizer = th.optim.Adam(decoder.parameters(), 5e-3, fused=True)
        for batch in th.randint(len(frames), (DECODER_STEPS, 64)):
            optimizer.zero_grad()
            logits, wanted = decoder(grid[batch]) - 4, frames[batch].flatten(1)  # most pixels are black
            th.nn.functional.binary_cross_entropy_with_logits(logits, wanted).backward()
            optimizer.step()
    return (decoder(shown) - 4).sigmoid().detach().reshape(-1, *frames.shape[1:]).numpy()


def save_reconstructions(path: Path, arrays: dict[str, np.ndarray]) -> None:
    columns = {
        "the frame": _frames(SHOWN)[:, -1] / 255,
        "blurred, as the encoder reads it": arrays["read"] / arrays["read"].max(),
        "reconstructed from the code": arrays["reconstructed"] / arrays["read"].max(),
        "the code, decoded in full afterwards": _decoded_in_full(
            arrays["grid_latents"], arrays["shown_latents"]
        ),
    }
    with panels(path, len(SHOWN), len(columns), (2.6, 1.35)) as grid:
        for column, (title, images) in zip(grid.T, columns.items(), strict=True):
            column[0].set_title(title)
            for axes, image in zip(column, images, strict=True):
                axes.imshow(image, cmap="gray", vmin=0, vmax=1, extent=(0, 2, 0, 1))
                axes.set_axis_off()


def save_code(path: Path, arrays: dict[str, np.ndarray]) -> None:
    maps = arrays["grid_latents"].T.reshape(-1, len(ANGLES), len(PLACES))
    with panels(path, 2, math.ceil(len(maps) / 2), (1.75, 1.9), sharex=True, sharey=True) as grid:
        for number, (axes, values) in enumerate(zip(grid.flat, maps, strict=False), 1):
            axes.grid(False)
            axes.contourf(PLACES, ANGLES, values, 14, cmap="RdBu_r")
            axes.set(title=f"code {number}", xlabel="cart, m", ylabel="angle, rad")
            axes.label_outer()
