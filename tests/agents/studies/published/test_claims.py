"""The statistics against oracles, and each claim's rule on records that should pass and that should fail."""

import dataclasses
import itertools
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agents.runs.history import EPISODE_COLUMNS, EVALUATION_COLUMNS
from agents.studies import STUDIES, measures
from agents.studies.published import paper1, paper2
from agents.studies.published.paper1 import AB, ABC, NONE, PLAIN, A
from agents.studies.published.paper2 import ORDINARY, TOP_10, TOP_25, TOP_50, TOP_100
from agents.studies.records import Record

YES, PARTLY, NO = "reproduced", "partly", "not reproduced"


def test_intervals_match_their_tables():
    assert measures.median_interval(np.arange(10, 101, 10)) == "55 [20, 90]"
    assert measures.median_interval(np.arange(101, 131)) == "116 [110, 121]"
    assert measures.median_interval(np.array([10, 20, math.inf])) == "20 [10, never] (75%)"
    assert measures.median_interval(np.array([10, math.nan])) == "10 (one seed); not measured in 1 of 2 seeds"
    assert measures.share_interval([True] * 9 + [False]) == "9/10 [55%, 100%]"


@pytest.mark.parametrize("seeds", range(2, 40))
def test_an_interval_covers_the_median_as_often_as_it_says(seeds):
    text = measures.median_interval(100.0 + np.arange(seeds))
    low, high, stated = re.fullmatch(r"\d+ \[(\d+), (\d+)\](?: \((\d+)%\))?", text).groups()
    below = range(int(low) - 99, int(high) - 99)  # how many seeds may lie under the true median
    coverage = 100 * sum(math.comb(seeds, count) for count in below) / 2**seeds
    assert round(coverage) == int(stated) < 95 if stated else coverage >= 95


SAMPLES = st.lists(st.sampled_from([-math.inf, 0, 1, 2, 3.5]), min_size=1, max_size=5)


@given(SAMPLES, SAMPLES)
def test_the_p_value_is_the_share_of_all_splits_that_win_as_many_pairs(values, others):
    def wins(picked):
        rest = [value for index, value in enumerate(pooled) if index not in picked]
        return sum(
            (pooled[index] > other) + (pooled[index] == other) / 2 for index in picked for other in rest
        )

    pooled = values + others
    splits = [wins(picked) for picked in itertools.combinations(range(len(pooled)), len(values))]
    assert measures.chance_higher(values, others) == pytest.approx(np.mean(np.array(splits) >= splits[0]))


def test_p_values_with_ties_and_with_many_seeds():
    assert measures.chance_higher([3, 2, 1, 0, 0], [0] * 5) == pytest.approx(1 / 12)
    values, others = np.random.default_rng(0).normal([[0.5], [0]], size=(2, 30))
    exact = stats.mannwhitneyu(values, others, alternative="greater", method="exact").pvalue
    assert measures.chance_higher(values, others) == pytest.approx(exact)


def record(returns=(), evaluations=(), **arrays):
    """`evaluations` are an episode, a return and a verdict each."""
    episodes = [[number, number, value, 1] for number, value in enumerate(returns, 1)]
    rows = [[episode, episode, 1.0, value, solved, solved] for episode, value, solved in evaluations]
    tables = pd.DataFrame(episodes, columns=EPISODE_COLUMNS), pd.DataFrame(rows, columns=EVALUATION_COLUMNS)
    return Record(0, {}, {}, *tables, arrays)


def diverged(run):
    return dataclasses.replace(run, error="it diverged")


def test_a_run_that_diverged_is_the_worst_whatever_it_did_before():
    run = diverged(record([-100], [(1, -100, True)]))
    assert measures.last_mean(run) == measures.greedy_return(run) == -math.inf
    assert measures.first_solved(run) == math.inf and not measures.ends_solved(run)


def curve(end, best=None, fall=0):
    """It falls by `fall` to its end, and has one episode at `best`, for which the next makes up."""
    spike = 0 if best is None else best - end
    return record([end + spike, end - spike, *[end + fall] * 198, *[end] * 100])


PAPER_1 = {
    PLAIN: [curve(-150)] * 5,
    NONE: [curve(-980)] * 5,
    A: [curve(-700, fall=200)] * 5,
    AB: [curve(-600, fall=50)] * 5,
    ABC: [curve(-600, best=-200, fall=200)] * 5,
}
SWINGS_UP_ONCE = [curve(-600, best=-200)] + [curve(-600)] * 4


def test_paper_1_as_it_was_published_is_reproduced():
    assert [claim.verdict for claim in paper1.judge(PAPER_1)] == [YES] * 7


@pytest.mark.parametrize(
    ("claim", "label", "runs", "verdict"),
    [
        (0, PLAIN, [curve(-180)] * 5, NO),
        (0, PLAIN, [diverged(curve(-150))] * 3 + [curve(-150)] * 2, NO),
        (0, PLAIN, [record()] * 5, NO),
        (1, NONE, [curve(-800)] * 5, NO),
        (1, NONE, [record()] * 5, NO),
        (2, A, [curve(-700)] * 5, PARTLY),
        (2, A, [curve(-990, fall=200)] * 5, PARTLY),
        (2, A, [curve(-980)] * 5, NO),
        (3, AB, [curve(-800)] * 5, PARTLY),
        (3, AB, [curve(-600, best=-200)] * 5, PARTLY),
        (3, AB, [curve(-200)] * 5, NO),
        (3, AB, SWINGS_UP_ONCE, YES),  # one rule for both: this variant does not swing up
        (4, ABC, SWINGS_UP_ONCE, NO),
        (4, ABC, [curve(-150)] * 5, PARTLY),
        (4, ABC, [diverged(curve(-600, best=-200))] * 5, NO),
        (5, ABC, [curve(-600, best=-200)] * 5, PARTLY),
        (5, ABC, [curve(-900, fall=200)] * 5, PARTLY),
        (5, ABC, [curve(-600)] * 5, NO),
        (6, ABC, [curve(-150)] * 5, NO),
    ],
)
def test_a_claim_of_paper_1(claim, label, runs, verdict):
    assert paper1.judge(PAPER_1 | {label: runs})[claim].verdict == verdict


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


@pytest.mark.parametrize(("failures", "verdict"), [(1, "met"), (6, "not met")])
@pytest.mark.parametrize("fails", ["by diverging", "by learning nothing"])
def test_the_targets_of_our_defaults(failures, verdict, fails):
    def runs(score):
        good = record([score], [(episode, score, True) for episode in (100, 1000, 2000)])
        poor = record([-900], [(episode, -900, False) for episode in (100, 1000, 2000)])
        return [good] * (10 - failures) + [diverged(good) if fails == "by diverging" else poor] * failures

    claims = STUDIES["defaults"].analyse({"ngnet": runs(-110), "ae": runs(-110), "dqn": runs(3550)}, Path())
    assert {claim.verdict for claim in claims} == {verdict}
