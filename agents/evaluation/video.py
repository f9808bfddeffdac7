"""Films a policy's episodes, in real time."""

import base64
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
from PIL import Image

from agents.common.storage import replacing
from agents.evaluation.episodes import Wrap, check_env_id, refuse_endless, step_through
from agents.evaluation.scoring import FIRST_SEED
from pendulum_envs import namespaced
from pendulum_envs.checks import check_choice, check_count

MOST_FPS = {".gif": 25, ".mp4": 50}


@dataclass(frozen=True)
class Video:
    """It serves as a path. In a notebook it shows itself, and is stored in the cell's output."""

    path: Path
    content: bytes = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.content).decode()
        if self.path.suffix.lower() == ".gif":
            return f'<img src="data:image/gif;base64,{data}">'
        return f'<video src="data:video/mp4;base64,{data}" controls autoplay loop muted></video>'


def record(
    policy: Any,
    env_id: str,
    path: str | Path,
    n_episodes: int = 1,
    seed: int = FIRST_SEED,
    wrapper: Wrap | None = None,
    **env_kwargs: Any,
) -> Video:
    """Write episodes without exploration to a `.gif` or an `.mp4`. The other arguments are `evaluate`'s."""
    check_env_id(env_id)
    path, suffix = Path(path), Path(path).suffix.lower()
    check_choice("the video's ending", suffix, MOST_FPS)
    check_count("n_episodes", n_episodes)
    check_count("seed", seed, low=0)
    check_choice("a video's render_mode", env_kwargs.setdefault("render_mode", "rgb_array"), ["rgb_array"])
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the video's own name")
    if not wrapper:  # which may end them itself
        refuse_endless(env_kwargs, "filmed")
    env = gym.make(namespaced(env_id), **env_kwargs)
    with wrapper(env) if wrapper else env as env, replacing(path) as file:
        core = env.unwrapped
        dt = getattr(core, "dt", 0) * getattr(core, "action_repeat", 1) or 1 / env.metadata["render_fps"]
        stride = max(1, round(1 / (dt * MOST_FPS[suffix])))
        frames = _frames(policy, env, range(seed, seed + n_episodes), stride)
        file.write(content := (_as_gif if suffix == ".gif" else _as_mp4)(frames, stride * dt))
    return Video(path, content)


def _frames(policy: Any, env: gym.Env, seeds: range, stride: int) -> Iterator[np.ndarray]:
    for seed in seeds:
        for step, _ in enumerate(step_through(policy, env, seed)):
            frame: Any = env.render()  # at every step, for a smooth trail
            if step % stride == 0:
                yield frame


def _as_gif(frames: Iterable[np.ndarray], frame_seconds: float) -> bytes:
    def pictures() -> Iterator[Image.Image]:
        # Its delays are whole centiseconds. Rounding the clock, not each delay, lets no error add up.
        clock = (10 * round(100 * frame_seconds * number) for number in itertools.count())
        for frame, (start, end) in zip(frames, itertools.pairwise(clock), strict=False):
            picture = Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
            picture.info["duration"] = end - start
            yield picture

    file, rest = io.BytesIO(), pictures()
    next(rest).save(file, "GIF", save_all=True, append_images=rest, loop=0)
    return file.getvalue()


def _as_mp4(frames: Iterable[np.ndarray], frame_seconds: float) -> bytes:
    options: dict[str, Any] = {
        "format": ".mp4",
        "input_params": ["-r", str(1 / frame_seconds)],  # `fps` would keep only two decimals
        "macro_block_size": 2,
        "ffmpeg_log_level": "error",
    }
    with imageio.get_writer(file := io.BytesIO(), **options) as writer:
        for frame in frames:
            to_even = [(0, side % 2) for side in frame.shape[:2]]  # as players want
            writer.append_data(np.pad(frame, [*to_even, (0, 0)], "edge"))  # type: ignore[attr-defined]
    return file.getvalue()
