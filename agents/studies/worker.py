"""A process that does a study's runs, one after another.

It is new for each study, so it has today's code and none of an earlier study's registrations, and a crash
in it costs one run. Only bytes go in and out, so its libraries need not be the sender's.
"""

import contextlib
import multiprocessing
import os
import pickle
import threading
import time
from concurrent.futures import BrokenExecutor
from multiprocessing.connection import Connection

import loky

from agents.studies import provenance

Outcome = bytes | str  # a record, or why there is none

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_IDLE_SECONDS = 10  # after which the process leaves, and is started again if need be


def explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


class Worker:
    """Runs pickled jobs in a child process, and starts another if that one crashes."""

    def __init__(self) -> None:
        # Nothing is ever sent. However this process dies, the system closes its end, and the child sees that.
        self._child_end, self._parent_end = multiprocessing.Pipe(duplex=False)
        self._start()

    def _start(self) -> None:
        self._start_time = time.time()
        self._process = loky.ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            initializer=_end_with_parent,
            initargs=(self._child_end,),
            env=_ONE_THREAD,
        )

    def run(self, job: bytes) -> Outcome:
        try:
            return self._process.submit(_run_job, job, self._start_time).result()
        except BrokenExecutor as crash:
            self._start()
            return explain(crash)

    def close(self) -> None:
        self._process.shutdown(kill_workers=True)
        self._parent_end.close()
        self._child_end.close()


def _end_with_parent(pipe: Connection) -> None:
    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _run_job(job: bytes, process_start: float) -> Outcome:
    try:
        record = pickle.loads(job)()
        record.versions |= provenance.loaded_versions()
        record.sources = provenance.loaded_sources(process_start)
        return record.to_bytes()
    except (Exception, SystemExit) as error:
        return explain(error)
