"""Rates measured side by side, and the plainest pieces of work to measure."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

ROUNDS, CORES = 5, len(os.sched_getaffinity(0))
Work = Callable[[], float]  # does something, and returns how many units of it


def rates(*works: Work) -> list[float]:
    """Units a second: the median of rounds that take turns, after one to warm up."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS + 1):
        for own, work in zip(samples, works, strict=True):
            start = time.perf_counter()
            own.append(work() / (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in samples]


def short(rate: float) -> str:
    size, prefix = (1e9, "G") if rate >= 1e9 else (1e6, "M") if rate >= 1e6 else (1e3, "k")
    return f"{rate / size:.3g}{prefix}"


def compare(
    interface: str, target: float | None, ours: Work, peers: dict[str, Work | list[Work]]
) -> list[str]:
    """A peer that can be run in several ways is credited with its fastest."""
    ways = [
        (name, way) for name, work in peers.items() for way in (work if isinstance(work, list) else [work])
    ]
    own, *others = rates(ours, *(way for _, way in ways))
    best = {
        peer: max(rate for (name, _), rate in zip(ways, others, strict=True) if name == peer)
        for peer in peers
    }
    ranked = ", ".join(f"{name} {short(best[name])}" for name in sorted(best, key=best.get, reverse=True))
    ratio = own / max(others)
    row = [
        interface,
        short(own),
        ranked,
        f"{ratio:.{1 if ratio >= 2 else 2}f}x",
        f"{target:g}x" if target else "",
    ]
    print(row, flush=True)
    return row


def random_actions(space: gym.Space, count: int) -> list[Any]:
    space.seed(0)
    return [space.sample() for _ in range(8)] * (count // 8)


def single(env_id: str, render: bool = False) -> Work:
    env = gym.make(env_id, render_mode="rgb_array" if render else None)
    env.reset(seed=0)
    actions = random_actions(env.action_space, 1000 if render else 50_000)

    def work() -> float:
        pixels = 0
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if render:
                pixels += env.render().size // 3
            if terminated or truncated:
                env.reset()
        return pixels or len(actions)

    return work


def stepping(step: Callable[[Any], Any], space: gym.Space, n: int) -> Work:
    """A whole episode of ours at least, so that resets count."""
    actions = random_actions(space, 1008 * max(1, 512 // n))

    def work() -> float:
        for action in actions:
            step(action)
        return n * len(actions)

    return work


def batch(env_id: str, n: int, **options: Any) -> Work:
    envs = gym.make_vec(env_id, n, "vector_entry_point", **options)
    envs.reset(seed=0)
    return stepping(envs.step, envs.action_space, n)
