"""A clock for training that neither a busy machine nor a cold cache moves."""

import time

from numba.core import event


class _Compiling(event.Listener):
    """Numba compiles a kernel, or loads it from its cache, at its first call: in the middle of a training."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0  # one kernel's compilation starts those of the kernels that it calls
        self._start = 0.0

    def on_start(self, _: event.Event) -> None:
        if self._depth == 0:
            self._start = time.process_time()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.process_time() - self._start


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


def cpu_clock() -> float:
    """The CPU seconds of this process, without those that numba took."""
    return time.process_time() - _compiling.seconds
