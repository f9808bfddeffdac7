import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agents.studies import measures
from agents.studies.report import caption
from tests.agents.studies.helpers import diverged, record


def test_intervals_match_their_tables():
    assert measures.median_interval(np.arange(10, 101, 10)) == "55 [20, 90]"
    assert measures.median_interval(np.arange(101, 131)) == "116 [110, 121]"
    assert measures.median_interval(np.array([10, 20, 30])) == "20 [10, 30]"
    assert measures.median_interval(np.array([10, math.nan])) == "10 (one seed); not measured in 1 of 2 seeds"
    assert measures.share_interval([True] * 9 + [False]) == "9/10 [55%, 100%]"


@pytest.mark.parametrize("seeds", range(2, 40))
def test_an_interval_covers_the_median_as_often_as_the_caption_says(seeds):
    text = measures.median_interval(100.0 + np.arange(seeds))
    low, high = re.fullmatch(r"\d+ \[(\d+), (\d+)\]", text).groups()
    stated = int(re.search(r"(\d+)%", caption({"a": [record()] * seeds}))[1])
    below = range(int(low) - 99, int(high) - 99)  # how many seeds may lie under the true median
    coverage = 100 * sum(math.comb(seeds, count) for count in below) / 2**seeds
    assert round(coverage) == stated if stated < 95 else coverage >= stated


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


def test_a_run_that_diverged_is_the_worst_whatever_it_did_before():
    run = diverged(record([-100], [(1, -100, True)]))
    assert measures.last_mean(run) == measures.greedy_return(run) == -math.inf
    assert measures.first_solved(run) == math.inf and not measures.ends_solved(run)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([math.inf] * 3, "not solved in any of 3 seeds"),
        ([math.inf], "not solved (one seed)"),
        ([10, math.inf, math.inf], "not solved in 2 of 3 seeds; the rest: 10"),
        ([10, 30, math.inf, math.inf], "not solved in 2 of 4 seeds; the rest: 10 to 30"),
        ([10, 20, math.inf], "20; not solved in 1 of 3 seeds"),
        ([*range(10, 100, 10), math.inf], "55 [20, 90]; not solved in 1 of 10 seeds"),
        ([-math.inf] * 3, "diverged in all 3 seeds"),
        ([-math.inf, -120, -110], "-120; diverged in 1 of 3 seeds"),
        ([math.nan] * 2, "not measured"),
    ],
)
def test_seeds_without_a_number_are_counted_in_words(values, text):
    assert measures.median_interval(np.array(values, float)) == text
