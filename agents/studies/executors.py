"""Where runs are done: on this machine's cores, or on a Dask cluster."""

import functools
import multiprocessing
import threading
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

import loky

from agents.studies import provenance
from agents.studies.records import Record
from agents.studies.worker import Outcome, Worker, explain


class Cores:
    """A thread and a `Worker` for each core. In a shared pool, one crash would fail every waiting run."""

    def __init__(self, count: int | None) -> None:
        self._threads = ThreadPoolExecutor(count or loky.cpu_count())
        self._workers: dict[int, Worker] = {}

    def has_current(self, record: Record) -> bool:
        """Whether a new worker would run what made the record."""
        return provenance.is_current(record.versions, record.sources)

    def other_code(self, record: Record) -> list[str]:
        """Always empty, since the workers have this machine's files."""
        return []

    def run(self, jobs: Mapping[str, bytes]) -> Iterator[tuple[str, Outcome]]:
        """Each job's name and outcome, as it finishes."""
        names = {self._threads.submit(self._run_one, job): name for name, job in jobs.items()}
        for future in as_completed(names):
            yield names[future], future.result()

    def _run_one(self, job: bytes) -> Outcome:
        thread = threading.get_ident()
        if thread not in self._workers:
            self._workers[thread] = Worker()
        return self._workers[thread].run(job)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._workers.values()):
            worker.close()


class Cluster:
    """The workers of a Dask scheduler. It has the methods of `Cores`."""

    def __init__(self, scheduler: str) -> None:
        from distributed import Client

        self._client = Client(scheduler, set_as_default=False)
        self._study_id = uuid.uuid4().hex

    def has_current(self, record: Record) -> bool:
        """Whether any of the cluster's machines would run what made the record."""
        is_current = functools.partial(provenance.is_current, record.versions, record.sources)
        try:
            addresses = list(self._client.nthreads())
            if not addresses:  # wait for the first worker to join
                return self._client.submit(is_current, pure=False).result()
            for address in addresses:
                answer = self._client.submit(
                    is_current, pure=False, workers=[address], allow_other_workers=True
                )
                if answer.result():
                    return True
            return False
        except Exception:  # `run` will meet the same trouble, and report it
            return False

    def other_code(self, record: Record) -> list[str]:
        """The modules that the record's worker had in another form than this machine has."""
        return provenance.differing_sources(record.sources)

    def run(self, jobs: Mapping[str, bytes]) -> Iterator[tuple[str, Outcome]]:
        """Each job's name and outcome, as it finishes."""
        import distributed

        waiting = dict(jobs)
        try:
            names = {
                self._client.submit(_run_on_dask, self._study_id, job, pure=False): name
                for name, job in jobs.items()
            }
            for future in distributed.as_completed(names, loop=self._client.loop):
                outcome = explain(future.exception()) if future.status == "error" else future.result()
                del waiting[names[future]]
                yield names[future], outcome
        except Exception as error:  # Dask has many kinds for a broken connection
            for name in waiting:
                yield name, f"the scheduler was lost ({explain(error)})"

    def close(self) -> None:
        self._client.close()


_dask_thread = threading.local()


def _run_on_dask(study_id: str, job: bytes) -> Outcome:
    """Dask's own process outlives a study, and would keep old modules; so it too hands runs to a `Worker`."""
    multiprocessing.current_process().daemon = False  # as Dask starts it, it may have no children
    if getattr(_dask_thread, "study_id", None) != study_id:
        if hasattr(_dask_thread, "worker"):
            _dask_thread.worker.close()
        _dask_thread.study_id = study_id
        _dask_thread.worker = Worker()
    return _dask_thread.worker.run(job)
