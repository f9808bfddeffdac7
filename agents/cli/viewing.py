"""Showing episodes: in a window, in a video, or under the arrow keys."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v3 as iio
import numpy as np

from agents.common.storage import replacing
from agents.recipe import Recipe
from agents.training.episodes import as_batch_policy
from agents.training.evaluation import FIRST_SEED
from pendulum_envs import TASKS, is_native, namespaced
from pendulum_envs.checks import check_choice

MOST_FPS = {".gif": 25, ".mp4": 50}


def _steps(env: gym.Env, act: Callable[[np.ndarray], Any], seed: int | None) -> Iterator[float]:
    """One episode. Yields the return so far, from the start on."""
    observation, _ = env.reset(seed=seed)
    total, over = 0.0, False
    yield total
    while not over:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, over = total + float(reward), terminated or truncated
        yield total


def _controller(agent: Any) -> Callable[[np.ndarray], Any]:
    act = as_batch_policy(agent)
    return lambda observation: act(np.asarray(observation)[None])[0]


def record(
    agent: Any,
    recipe: Recipe,
    path: Path,
    episodes: int = 1,
    seed: int = FIRST_SEED,
    meddle: Callable[[Any], None] | None = None,
) -> None:
    """Write episodes, in real time, to a GIF or an MP4. `meddle` gets the bare env after each step."""
    suffix = path.suffix.lower()
    check_choice("the video's ending", suffix, MOST_FPS)
    frames = []
    with gym.make(namespaced(recipe.env_id), render_mode="rgb_array", **recipe.env_kwargs) as env:
        core = env.unwrapped
        dt = getattr(core, "dt", 0) * getattr(core, "action_repeat", 1) or 1 / env.metadata["render_fps"]
        stride = max(1, round(1 / (dt * MOST_FPS[suffix])))
        for episode in range(episodes):
            for step, _ in enumerate(_steps(env, _controller(agent), seed + episode)):
                frame = env.render()  # at every step, for a smooth trail
                if step % stride == 0:
                    frames.append(frame)
                if meddle:
                    meddle(core)
    save_video(path, frames, stride * dt)


def save_video(path: Path, frames: list[Any], frame_seconds: float) -> None:
    suffix = path.suffix.lower()
    options: dict[str, Any]
    if suffix == ".gif":
        # Its delays are whole centiseconds. Rounding the clock, not each delay, lets no error add up.
        clock = np.round(100 * frame_seconds * np.arange(len(frames) + 1))
        options = {"duration": (10 * np.diff(clock)).tolist(), "loop": 0}
    else:
        options = {"input_params": ["-r", str(1 / frame_seconds)]}  # `fps` would keep only two decimals
    with replacing(path) as file:
        file.write(iio.imwrite("<bytes>", frames, extension=suffix, **options))


def _show(env: gym.Env, act: Callable[[np.ndarray], Any], seed: int | None) -> bool:
    """Play an episode in the window. Returns False once the user has closed it."""
    for total in _steps(env, act, seed):  # noqa: B007
        window = getattr(env.unwrapped, "window", None)
        if window and window.closed:
            return False
        if window and not window.seen:
            raise OSError("there is no display for a window; `watch --output FILE.gif` needs none")
    print(f"return {total:.1f}")
    return True


def watch(agent: Any, recipe: Recipe, episodes: int, seed: int) -> None:
    with gym.make(namespaced(recipe.env_id), render_mode="human", **recipe.env_kwargs) as env:
        for episode in range(episodes):
            if not _show(env, _controller(agent), seed + episode):
                break


def play(env_id: str, options: dict[str, Any]) -> None:
    """The arrow keys drive every motor at once, until the window is closed."""
    if not is_native(env_id):
        raise ValueError(f"the env must be one of {', '.join(TASKS)}; got {env_id!r}")
    # Continuous actions for all, so that pressing no key means no push.
    with gym.make(namespaced(env_id), render_mode="human", **options | {"discrete_actions": None}) as env:
        core: Any = env.unwrapped
        while _show(env, lambda _: np.full(core.task.n_motors, core.window.arrow_keys()), None):
            pass
