import dataclasses
import math
from pathlib import Path

import numpy as np

from agents.studies import STUDIES
from tests.agents.studies.helpers import record


def test_the_study_scores_through_the_wrappers_and_stops_when_solved():
    study = STUDIES["set-ups"]
    label = "ngnet, two frames"
    report = dataclasses.replace(study, variants={label: study.variants[label]}, seeds=[0]).run(workers=1)
    (only_run,) = report.results.records[label]
    *earlier, last = only_run.evaluations["return"]
    assert max(earlier, default=-math.inf) < -150 <= last and len(only_run.episodes) < 500
    assert f"| {label}: solved by episode 1,000 | 1/1 " in report.text


def test_a_seed_that_collapses_or_is_lost_on_more_envs_is_counted():
    def seed(final, after):
        return record([], [(1, final, None)], return_after=np.array(after))

    rows = STUDIES["many-seeds"].analyse(
        {"ngnet": [seed(-110, -110), seed(-110, -400), seed(-900, -110)]}, Path()
    )
    assert [row.measured.split()[0] for row in rows] == ["2/3", "1/2", "-255"]
