"""Spreads a kernel over the cores. Plain threads, because numba's own are not safe across a fork."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import TypeVar

from numba import config

Result = TypeVar("Result")
CORES: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_WORK_PER_THREAD = 40_000  # state values times substeps; less is done before a thread has woken


def threads_for(work: float, blocks: int) -> int:
    """How many threads are worth waking for this much work, which comes in so many blocks."""
    return max(1, min(CORES, int(work // _WORK_PER_THREAD), blocks))


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits the parent's pool, but not its threads."""
    return ThreadPoolExecutor(max(CORES, os.cpu_count() or 1), thread_name_prefix="pendulum_envs")


def run_in_parts(work: Callable[[int, int], Result], total: int, parts: int) -> list[Result]:
    """Share `range(total)` out evenly among threads, and return the result of each share.

    :param work: Called as `work(first, last)`, for the share `range(first, last)`.
    :param total: How many items there are.
    :param parts: How many shares to make. The calling thread takes the first.
    """
    if total < 0 or parts < 1:
        raise ValueError(f"cannot share {total} items out among {parts} parts")
    first_share, *other_shares = pairwise(total * part // parts for part in range(parts + 1))
    futures = [_pool(os.getpid()).submit(work, *share) for share in other_shares]
    try:
        return [work(*first_share), *(future.result() for future in futures)]
    except BaseException:
        wait(futures)  # the caller may free the memory that they are still writing to
        raise
