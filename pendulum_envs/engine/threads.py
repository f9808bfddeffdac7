"""Spreads a kernel over the cores. Plain threads, because numba's own are not safe across a fork."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

from numba import config

Result = TypeVar("Result")
CORES: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_WORK_PER_THREAD = 40_000  # state values times substeps; less is done before a thread has woken


def threads_for(work: float, blocks: int) -> int:
    return max(1, min(CORES, int(work // _WORK_PER_THREAD), blocks))


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits the parent's pool, but not its threads."""
    return ThreadPoolExecutor(max(CORES, os.cpu_count() or 1), thread_name_prefix="pendulum_envs")


def run_in_parts(work: Callable[[int, int], Result], total: int, parts: int) -> list[Result]:
    """Call `work(first, last)` on `parts` even shares of `range(total)`, all at once."""
    own, *others = pairwise(total * part // parts for part in range(parts + 1))
    futures = [_pool(os.getpid()).submit(work, *share) for share in others]
    return [work(*own), *(future.result() for future in futures)]
