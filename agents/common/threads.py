"""Keeps torch from competing with the compiled kernels for the cores."""

import contextlib
from collections.abc import Iterator

import torch as th


@contextlib.contextmanager
def torch_on_one_thread() -> Iterator[None]:
    """torch's own threads would go on spinning after each operation, on the cores that ours need."""
    threads = th.get_num_threads()
    th.set_num_threads(1)
    try:
        yield
    finally:
        th.set_num_threads(threads)
