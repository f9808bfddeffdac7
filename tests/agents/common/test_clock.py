import time

import numba
import pytest

from agents.common.clock import cpu_clock


def test_the_clock_counts_the_processs_own_time_but_not_compiling(monkeypatch):
    now = [0.0]

    def kernel():
        return slow_to_compile()

    def slow_to_compile():
        raise NotImplementedError

    @numba.extending.overload(slow_to_compile)
    def _compile():
        now[0] += 5
        return lambda: 1

    monkeypatch.setattr(time, "process_time", lambda: now[0])
    before = cpu_clock()
    assert numba.njit(kernel)() == 1 and now[0] >= 5
    now[0] += 2
    assert cpu_clock() - before == pytest.approx(2)
