"""Episodes in a window: a policy's, which people can disturb, or their own under the arrow keys."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from agents.batch.vec_env import make_batch
from agents.evaluation.episodes import step_through
from agents.evaluation.policies import as_controller
from pendulum_envs import TASKS, is_native, namespaced

if TYPE_CHECKING:
    from pendulum_envs.rendering.console import Console

FOR_EVER = 10**15  # steps


def watch(policy: Any, env_id: str, episodes: int, seed: int, env_kwargs: dict[str, Any]) -> None:
    """It ends after `episodes`, unless someone takes over. From then on only they end or reset it."""
    if not is_native(env_id):  # it has its own window
        with gym.make(env_id, render_mode="human", **env_kwargs) as env:
            for episode in range(episodes):
                *_, total = step_through(policy, env, seed + episode)
                print(f"return {total:.1f}")
        return
    with _on_screen(env_id, env_kwargs, driven=False) as (env, console):
        for episode in itertools.count():
            if console.window.closed or (episode >= episodes and not console.used):
                break
            _show_episode(policy, env, console, seed + episode, yields_to_people=True)


def play(env_id: str, env_kwargs: dict[str, Any]) -> None:
    """The arrow keys drive every motor at once, until the window is closed."""
    if not is_native(env_id):
        raise ValueError(f"the env must be one of {', '.join(TASKS)}; got {env_id!r}")
    for name in ("discrete_actions", "render_mode"):
        if env_kwargs.get(name) is not None:
            raise ValueError(f"{name} cannot be set: the command chooses it")
    # Continuous actions for all, so that pressing no key means no push.
    with _on_screen(env_id, env_kwargs | {"discrete_actions": None}, driven=True) as (env, console):

        def keys(_: np.ndarray) -> np.ndarray:
            return np.full(env.action_space.shape, console.window.arrow_keys())

        while not console.window.closed:
            _show_episode(keys, env, console, None, yields_to_people=False)


@contextlib.contextmanager
def _on_screen(env_id: str, env_kwargs: dict[str, Any], driven: bool) -> Iterator[tuple[Any, "Console"]]:
    """The bare env, with a time limit that can be lifted, and its window."""
    from pendulum_envs.rendering.console import Console  # pygame loads only now

    duration = min(make_batch(env_id, 1, **env_kwargs).duration, FOR_EVER)
    for_the_window: dict[str, Any] = {
        "render_mode": "rgb_array",
        "duration": int(duration),
        "max_episode_steps": -1,
    }
    with gym.make(namespaced(env_id), **env_kwargs | for_the_window) as env:
        env.reset()  # the first compiles, which would leave the window black
        console = Console(env.unwrapped, env_id, driven)
        with contextlib.closing(console.window):
            if not console.window.seen:
                raise OSError("there is no display for a window; `watch --output FILE.gif` needs none")
            yield env.unwrapped, console


def _show_episode(
    policy: Any, env: Any, console: "Console", seed: int | None, yields_to_people: bool
) -> None:
    """Prints the return of an episode that comes to its own end."""
    act = as_controller(policy, env)
    observation, _ = env.reset(seed=seed)
    terminated = False
    truncated = False
    while console.wait_for_step(_note(env, terminated, yields_to_people, console.used)):
        if yields_to_people and console.used:
            if env.duration < FOR_EVER:
                env.duration = FOR_EVER
        elif terminated or truncated:
            print(f"return {env.episode_return:.1f}")
            return
        try:
            observation, _, terminated, truncated, _ = env.step(act(observation))
        except FloatingPointError as error:
            if not console.used:
                raise
            print(f"starting again, since {str(error).removesuffix('; reset next')}")
            return


def _note(env: Any, terminated: bool, yields_to_people: bool, used: bool) -> str:
    """What the window says of how the episode will end."""
    if terminated:
        return "out of bounds"
    if env.duration >= FOR_EVER or (yields_to_people and used):
        return ""
    left = f"{math.ceil((env.duration - env.elapsed) * env.dt)} s left"
    return f"{left}, unless you take over" if yields_to_people else left
