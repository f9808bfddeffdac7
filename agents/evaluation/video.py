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
from agents.evaluation.env_choice import choose_env, refuse_endless
from agents.evaluation.episodes import Wrap, step_through
from agents.evaluation.policies import Policy
from agents.evaluation.scoring import FIRST_SEED
from pendulum_envs import namespaced
from pendulum_envs.checks import check_choice, check_count

MOST_FPS = {".gif": 25, ".mp4": 50}


@dataclass(frozen=True)
class Video:
    """What `record` wrote. It serves as a path, and in a notebook it shows itself.

    :param path: the file
    :param content: the file's bytes, which a notebook stores in the cell's output
    """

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
    policy: Policy,
    env_id: str | None = None,
    path: str | Path | None = None,
    n_episodes: int = 1,
    seed: int = FIRST_SEED,
    wrapper: Wrap | None = None,
    **env_kwargs: Any,
) -> Video:
    """Film a policy without exploration. It needs no display.

    :param policy: an agent, or a function from one observation to one action
    :param env_id: the env to play; by default the agent's own
    :param path: the `.gif` or `.mp4` to write. A file that is there is replaced once the new one is whole
    :param n_episodes: how many, one after another
    :param seed: the first episode's; the others get the numbers that follow
    :param wrapper: a function that wraps the env
    :param env_kwargs: arguments of `gym.make`, filled in as by `evaluate`
    """
    if path is None:
        raise TypeError('record needs a path: record(agent, path="film.gif") films the agent in its own env')
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    check_choice("the video's ending", suffix, MOST_FPS)
    check_count("n_episodes", n_episodes)
    check_count("seed", seed, low=0)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the video's own name")
    env_id, env_kwargs = choose_env(policy, env_id, wrapper, env_kwargs)
    check_choice("a video's render_mode", env_kwargs.setdefault("render_mode", "rgb_array"), ["rgb_array"])
    if not wrapper:  # which may end them itself
        refuse_endless(env_kwargs, "filmed")
    env = gym.make(namespaced(env_id), **env_kwargs)
    with wrapper(env) if wrapper else env as env, replacing(path) as file:
        step_seconds = _step_seconds(env)
        stride = max(1, round(1 / (step_seconds * MOST_FPS[suffix])))
        frames = _frames(policy, env, range(seed, seed + n_episodes), stride)
        encode = _as_gif if suffix == ".gif" else _as_mp4
        content = encode(frames, stride * step_seconds)
        file.write(content)
    return Video(path, content)


def _step_seconds(env: gym.Env) -> float:
    """`render_fps` is often rounded, so an env's own `dt` comes first."""
    dt = getattr(env.unwrapped, "dt", 0)
    return dt * getattr(env.unwrapped, "action_repeat", 1) or 1 / env.metadata["render_fps"]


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

    file = io.BytesIO()
    rest = pictures()
    first = next(rest)
    first.save(file, "GIF", save_all=True, append_images=rest, loop=0)
    return file.getvalue()


def _as_mp4(frames: Iterable[np.ndarray], frame_seconds: float) -> bytes:
    options: dict[str, Any] = {
        "format": ".mp4",
        "input_params": ["-r", str(1 / frame_seconds)],  # `fps` would keep only two decimals
        "macro_block_size": 2,
        "ffmpeg_log_level": "error",
    }
    file = io.BytesIO()
    with imageio.get_writer(file, **options) as writer:
        for frame in frames:
            to_even = [(0, side % 2) for side in frame.shape[:2]]  # as players want
            writer.append_data(np.pad(frame, [*to_even, (0, 0)], "edge"))  # type: ignore[attr-defined]
    return file.getvalue()
