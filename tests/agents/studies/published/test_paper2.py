from pathlib import Path

import numpy as np
import pytest

from agents.studies import STUDIES
from agents.studies.published import paper2
from agents.studies.published.paper2 import ORDINARY, TOP_10, TOP_25, TOP_50, TOP_100
from tests.agents.studies.helpers import NO, PARTLY, YES, diverged, record

HEIGHTS = {".": np.full(300, -2.0), "s": 3 * np.sin(np.arange(300) / 5), "H": np.full(300, 3.0)}


def models(kinds):
    """A run whose models hang (.), spin (s) or hold (H)."""
    if not kinds:
        return diverged(record())
    heights = np.array([HEIGHTS[kind] for kind in kinds])
    evaluations = [(100 * number, 0.0, kind == "H") for number, kind in enumerate(kinds, 1)]
    return record(evaluations=evaluations, heights=heights, actions=0 * heights)


@pytest.mark.parametrize(
    ("runs", "verdicts"),
    [
        ([models(".sH.H.H")] * 5, [YES, YES, YES, YES]),
        ([models("ssH.H.H")] * 5, [NO, YES, YES, YES]),
        ([models(".HsH.H")] * 5, [YES, NO, YES, YES]),
        ([models(".sss")] * 5, [YES, NO, NO, NO]),
        ([models(".sH.HH")] * 5, [YES, YES, YES, NO]),
        ([models(".sH.H.H")] * 4 + [models("")], [YES, YES, YES, YES]),
        ([models(".sH.H.H")] * 2 + [diverged(models(".sH.H.H"))] * 3, [NO, NO, NO, NO]),
    ],
)
def test_the_claims_of_paper_2s_first_experiment(runs, verdicts):
    assert [claim.verdict for claim in paper2.judge_learning({TOP_100: runs})] == verdicts


PAPER_2 = {
    label: [models(kinds)] * 5
    for label, kinds in {
        TOP_100: "..HH",
        TOP_50: ".HHH",
        TOP_25: ".H..",
        TOP_10: "....",
        ORDINARY: "...H",
    }.items()
}


BETTER, NOT_SHOWN = "the top 100 is better, p = 0.004", "the top 100 is not shown to be better, p = 1"


def test_paper_2_as_it_was_published_is_reproduced():
    assert [claim.verdict for claim in paper2.judge_sizes(PAPER_2)] == [YES] * 5 + [BETTER]


@pytest.mark.parametrize(
    ("claim", "label", "run", "verdict"),
    [
        (0, TOP_100, models(".HH."), PARTLY),
        (0, TOP_100, models(".sss"), NO),
        (0, TOP_100, diverged(models("HHHH")), NO),
        (1, TOP_50, models(".HH."), PARTLY),
        (1, TOP_50, models(""), NO),
        (2, TOP_50, models("..HH"), NO),
        (2, TOP_50, diverged(models("HHHH")), NO),
        (3, TOP_25, models("..HH"), PARTLY),
        (3, TOP_25, models("...."), PARTLY),
        (3, TOP_25, models("." * 20 + "H"), NO),
        (4, TOP_10, models(".H.."), PARTLY),
        (4, TOP_10, models("..HH"), NO),
        (5, ORDINARY, models("..HH"), NOT_SHOWN),
        (5, ORDINARY, diverged(models("HHHH")), BETTER),
    ],
)
def test_a_claim_of_paper_2s_second_experiment(claim, label, run, verdict):
    assert paper2.judge_sizes(PAPER_2 | {label: [run] * 5})[claim].verdict == verdict


def test_paper_2s_figures_are_drawn_though_runs_diverged():
    STUDIES["paper2-learning"].analyse({TOP_100: [models(""), models(".sH")]}, Path())
    assert {path.stem for path in Path().glob("*.png")} == {"figures3to5", "figure6"}
