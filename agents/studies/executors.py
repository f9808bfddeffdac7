"""Where runs are done: in local processes, or on a Dask cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

import loky

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class _SeparateProcesses(ThreadPoolExecutor):
    """A pool of one process for each thread. In a shared pool, one crash would fail every waiting run."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        self._pools: dict[int, loky.ProcessPoolExecutor] = {}

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._in_own_process, job, *args, **kwargs)

    def _in_own_process(self, job: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            # With a timeout, a worker also leaves by itself if this process is killed.
            self._pools[thread] = loky.ProcessPoolExecutor(1, timeout=10, env=_ONE_THREAD)
        try:
            return self._pools[thread].submit(job, *args, **kwargs).result()
        except BrokenExecutor:
            del self._pools[thread]
            raise

    def __exit__(self, *_: Any) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        for pool in list(self._pools.values()):
            pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if scheduler:
        from distributed import Client

        with Client(scheduler, set_as_default=False) as client:
            yield client.get_executor(pure=False)
    else:
        with _SeparateProcesses(workers or loky.cpu_count()) as executor:
            yield executor
