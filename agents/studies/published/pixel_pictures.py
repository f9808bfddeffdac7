"""Pictures of what an encoder makes of the cart-pole's frames. They are drawn after training."""

import math
from pathlib import Path

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.torch_layers import create_mlp

from agents.batch.vec_env import make_batch
from agents.encoded.agent import EncodedAgent
from agents.recipes.actor_critics import CART_POLE
from agents.runs.figures import panels

# A pose is the cart's place and the pole's angle.
PLACES = np.linspace(-2.4, 2.4, 41)
ANGLES = np.linspace(-math.pi, math.pi, 41)
GRID = np.stack(np.meshgrid(PLACES, ANGLES), axis=-1).reshape(-1, 2)
SHOWN = np.array([(0.05, 3.05), (-1.0, 2.1), (1.5, -1.35), (-1.85, -0.7), (0.65, 0.08)])  # off the grid

DECODER_STEPS = 1000
BLACK_LOGIT = -4  # where the decoder starts, since most pixels are black


def _frames(poses: np.ndarray) -> np.ndarray:
    """Stacks of the cart-pole at rest, at each place and angle."""
    states = np.zeros((len(poses), 4))
    states[:, ::2] = poses
    batch = make_batch(CART_POLE, len(poses), observation="pixels")
    frames, _ = batch.reset(options={"state": states})
    return frames


@th.no_grad()
def measure(agent: BaseAlgorithm) -> dict[str, np.ndarray]:
    """The study's probe: the codes of the poses, and what the encoder reads and reconstructs."""
    if not isinstance(agent, EncodedAgent):
        return {}
    coder = agent.policy.coder
    grid = coder.reader.read(_frames(GRID))
    shown = coder.reader.read(_frames(SHOWN))
    image_shape = (len(SHOWN), coder.reader.get_buffer("down").shape[1], -1)
    return {
        "grid_latents": coder.latents(grid)[:, -1].numpy(),
        "shown_latents": coder.latents(shown)[:, -1].numpy(),
        "read": shown[:, -1].reshape(image_shape).numpy(),
        "reconstructed": agent.trainer.reconstruct(shown)[:, -1].reshape(image_shape).numpy(),
    }


def _fit_decoder(codes: th.Tensor, frames: th.Tensor) -> th.nn.Module:
    """A network from a code to the logits of its frame's pixels, less `BLACK_LOGIT`."""
    with th.random.fork_rng():
        th.manual_seed(0)
        decoder = th.nn.Sequential(*create_mlp(codes.shape[1], frames[0].numel(), [128, 128]))
        optimizer = th.optim.Adam(decoder.parameters(), 5e-3, fused=True)
        for batch in th.randint(len(frames), (DECODER_STEPS, 64)):
            logits = decoder(codes[batch]) + BLACK_LOGIT
            loss = th.nn.functional.binary_cross_entropy_with_logits(logits, frames[batch].flatten(1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return decoder


def _decoded_in_full(grid_latents: np.ndarray, shown_latents: np.ndarray) -> np.ndarray:
    """The shown frames, by a decoder that is fitted now to the grid's. It shows what the code has kept."""
    frames = th.from_numpy(_frames(GRID)[:, -1]) / 255
    mean = grid_latents.mean(axis=0)
    _, spreads, directions = np.linalg.svd(grid_latents - mean, full_matrices=False)
    whitening = directions.T / (spreads + 1e-3 * spreads[0]) * math.sqrt(len(frames))
    decoder = _fit_decoder(th.from_numpy((grid_latents - mean) @ whitening), frames)
    logits = decoder(th.from_numpy((shown_latents - mean) @ whitening)) + BLACK_LOGIT
    return logits.sigmoid().detach().reshape(-1, *frames.shape[1:]).numpy()


def save_reconstructions(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """A row for each shown pose, from what `measure` returned."""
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
    """A map of each value of the code over the grid, from what `measure` returned."""
    maps = arrays["grid_latents"].T.reshape(-1, len(ANGLES), len(PLACES))
    with panels(path, 2, math.ceil(len(maps) / 2), (1.75, 1.9), sharex=True, sharey=True) as grid:
        for number, (axes, values) in enumerate(zip(grid.flat, maps, strict=False), 1):
            axes.grid(False)
            axes.contourf(PLACES, ANGLES, values, 14, cmap="RdBu_r")
            axes.set(title=f"code {number}", xlabel="cart, m", ylabel="angle, rad")
            axes.label_outer()
