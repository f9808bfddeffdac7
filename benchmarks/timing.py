"""Rates measured side by side, and the plainest pieces of work to measure."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

ROUNDS = 5
CORES = len(os.sched_getaffinity(0))
Work = Callable[[], float]  # does something, and returns how many units of it


def rates(*works: Work) -> list[float]:
    """Units a second: the median of rounds that take turns, after one to warm up."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS + 1):
        for work, measured in zip(works, samples, strict=True):
            start = time.perf_counter()
            units = work()
            measured.append(units / (time.perf_counter() - start))
    return [statistics.median(measured[1:]) for measured in samples]


def short(rate: float) -> str:
    if rate >= 1e9:
        return f"{rate / 1e9:.3g}G"
    if rate >= 1e6:
        return f"{rate / 1e6:.3g}M"
    return f"{rate / 1e3:.3g}k"


def compare(interface: str, ours: Work, peers: dict[str, Work | list[Work]]) -> list[str]:
    """A row of the table. A peer that can be run in several ways is credited with its fastest."""
    names = []
    works = []
    for name, ways in peers.items():
        for work in ways if isinstance(ways, list) else [ways]:
            names.append(name)
            works.append(work)
    our_rate, *peer_rates = rates(ours, *works)

    best = dict.fromkeys(peers, 0.0)
    for name, rate in zip(names, peer_rates, strict=True):
        best[name] = max(best[name], rate)
    fastest_first = sorted(best, key=best.get, reverse=True)
    ranked = ", ".join(f"{name} {short(best[name])}" for name in fastest_first)
    ratio = our_rate / max(peer_rates)
    decimals = 1 if ratio >= 2 else 2
    row = [interface, short(our_rate), ranked, f"{ratio:.{decimals}f}x"]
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
