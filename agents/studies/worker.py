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
    def __init__(self) -> None:
        # Nothing is ever sent. The system closes our end when we die, however we die.
        self._its_end, self._our_end = multiprocessing.Pipe(duplex=False)
        self._start()

    def _start(self) -> None:
        self._started = time.time()
        self._process = loky.ProcessPoolExecutor(
            1, timeout=_IDLE_SECONDS, initializer=_end_with_parent, initargs=(self._its_end,), env=_ONE_THREAD
        )

    def run(self, job: bytes) -> Outcome:
        try:
            return self._process.submit(_do, job, self._started).result()
        except BrokenExecutor as crash:
            self._start()
            return explain(crash)

    def close(self) -> None:
        self._process.shutdown(kill_workers=True)
        self._our_end.close()
        self._its_end.close()


def _end_with_parent(lifeline: Connection) -> None:
    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _do(job: bytes, process_start: float) -> Outcome:
    try:
        record = pickle.loads(job)()
        record.versions |= provenance.loaded_versions()
        record.sources = provenance.loaded_sources(process_start)
        return record.to_bytes()
    except (Exception, SystemExit) as error:
        return explain(error)
