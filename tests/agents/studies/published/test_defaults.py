from pathlib import Path

import pytest

from agents.studies import STUDIES
from tests.agents.studies.helpers import diverged, record


@pytest.mark.parametrize(("failures", "count"), [(1, "9/10"), (6, "4/10")])
@pytest.mark.parametrize("fails", ["by diverging", "by learning nothing"])
def test_seeds_that_fail_count_in_every_measurement(failures, count, fails):
    good = record([-110], [(episode, -110, True) for episode in (100, 1000, 2000)])
    poor = record([-900], [(episode, -900, False) for episode in (100, 1000, 2000)])
    runs = [good] * (10 - failures) + [diverged(good) if fails == "by diverging" else poor] * failures
    rows = STUDIES["defaults"].analyse({"ngnet": runs, "ae": runs, "dqn": runs}, Path())
    median = "-110" if failures == 1 else "diverged" if fails == "by diverging" else "-900"
    assert [row.measured.split()[0] for row in rows] == [count, median, median, count, count, median]
