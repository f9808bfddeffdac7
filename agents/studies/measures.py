"""What is measured on a run, and how the seeds' values are summed up.

A diverged run counts as the worst. NaN means that there was nothing to measure.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from agents.runs.figures import MEAN_WINDOW
from agents.studies.records import Record

FRESH_SEED = 100  # the studies' seeds start here; those below are for tuning
TEN_SEEDS = range(FRESH_SEED, FRESH_SEED + 10)
FIVE_SEEDS = range(FRESH_SEED, FRESH_SEED + 5)
SEEDS_FOR_95 = 6  # the range of fewer covers the median less often than 95 times in 100
SIGNIFICANT = 0.05  # a p-value below this


class Measurement(NamedTuple):
    """A row of a study's own table.

    :param what: what was measured
    :param measured: the result, in words and figures
    """

    what: str
    measured: str


class Claim(NamedTuple):
    """A row of a study's own table that tests what someone has claimed.

    :param claim: what was claimed
    :param measured: what the study found, in words and figures
    :param verdict: whether that bears the claim out
    """

    claim: str
    measured: str
    verdict: str


def reproduced(*parts: bool | np.bool_) -> str:
    """The verdict on a claim, from whether each of its parts holds."""
    if all(parts):
        return "reproduced"
    return "partly" if any(parts) else "not reproduced"


# Of one run.


def last_mean(record: Record) -> float:
    """The mean return of the last 100 training episodes, exploration included: paper 1's measure."""
    if record.error:
        return -math.inf
    return float(record.episodes["return"].tail(MEAN_WINDOW).mean())


def greedy_return(record: Record, episode: float = math.inf) -> float:
    """The return of the last evaluation up to `episode`."""
    if record.error:
        return -math.inf
    returns = record.evaluations["return"][record.evaluations["episode"] <= episode]
    return math.nan if returns.empty else float(returns.iloc[-1])


def ends_solved(record: Record) -> bool:
    return not record.error and bool(record.evaluations["solved"].eq(True).iloc[-1])


def first_solved(record: Record, column: str = "episode") -> float:
    """In episodes, or in the evaluations' "timesteps" or "seconds". Infinite if it was never solved."""
    solved_at = record.evaluations[column][record.evaluations["solved"].eq(True)]
    return math.inf if record.error or solved_at.empty else float(solved_at.iloc[0])


def steps_to_solve(record: Record) -> float:
    return first_solved(record, "timesteps")


def seconds_to_solve(record: Record) -> float:
    return first_solved(record, "seconds")


def steps(record: Record) -> float:
    """The steps of training before the last evaluation."""
    return float(record.evaluations["timesteps"].max())


def seconds(record: Record) -> float:
    """The CPU time spent training. The records of release 0.1.0 have the wall clock's."""
    return float(record.evaluations["seconds"].max())


# Over seeds.


def each(measure: Callable[[Record], float], records: Iterable[Record]) -> np.ndarray:
    return np.array([measure(record) for record in records])


def have_verdicts(records: Iterable[Record]) -> bool:
    """Whether any evaluation said "solved" or "not solved". If not, no measure of that means anything."""
    return any(record.evaluations["solved"].notna().any() for record in records)


def most(flags: np.ndarray) -> bool:
    """Whether more than half of the seeds are flagged."""
    return bool(np.mean(flags) > 0.5)


def interval(values: np.ndarray) -> np.ndarray:
    """The ends of an interval from order statistics, over the first axis.

    From `SEEDS_FOR_95` values on, it covers the true median at least 95% of the time. Below, it is the range.
    """
    left_out = max(int(stats.binom.ppf(0.025, len(values), 0.5)) - 1, 0)  # at each end
    return np.sort(values, axis=0)[[left_out, -1 - left_out]]


def range_coverage(n_seeds: int) -> float:
    """How often the seeds' range covers the true median. It misses only if all fall on one side."""
    return 1 - 2 * 0.5**n_seeds


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _in_seeds(words: str, count: int, total: int) -> str:
    if total == 1:
        return f"{words} (one seed)"
    if count < total:
        return f"{words} in {count} of {total} seeds"
    return f"{words} in any of {total} seeds" if words.startswith("not ") else f"{words} in all {total} seeds"


def _finite_median(values: np.ndarray) -> str:
    median = _number(float(np.median(values)))
    if len(values) == 1:
        return f"{median} (one seed)"
    low, high = interval(values)
    if np.isinf(low) or np.isinf(high):
        return median
    return f"{median} [{_number(low)}, {_number(high)}]"


def median_interval(values: np.ndarray, endless: str = "not solved", missing: str = "not measured") -> str:
    """The median and its `interval`, as "55 [20, 90]". Seeds that have no number are counted in words.

    :param values: one for each seed. Minus infinity means that it diverged
    :param endless: the words for a value of infinity
    :param missing: the words for NaN
    """
    measured = values[~np.isnan(values)]
    if len(measured) == 0:
        return missing
    without_a_number = [
        (endless, np.isposinf(values)),
        ("diverged", np.isneginf(values)),
        (missing, np.isnan(values)),
    ]
    parts = [_in_seeds(words, flags.sum(), len(values)) for words, flags in without_a_number if flags.any()]
    finite = values[np.isfinite(values)]
    if np.isfinite(np.median(measured)):
        parts.insert(0, _finite_median(measured))
    elif len(finite):
        ends = dict.fromkeys([_number(finite.min()), _number(finite.max())])
        parts.append(f"the rest: {' to '.join(ends)}")
    return "; ".join(parts)


def share_interval(flags: Iterable[object]) -> str:
    """How many are true, and the exact 95% interval of their share, as "9/10 [55%, 100%]"."""
    outcomes = [bool(flag) for flag in flags]
    low, high = stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci()
    return f"{sum(outcomes)}/{len(outcomes)} [{low:.0%}, {high:.0%}]"


def chance_higher(values: np.ndarray, others: np.ndarray) -> float:
    """The exact p-value of a one-sided Mann-Whitney test that `values` are the higher, ties or not.

    It is the share of all ways to pick that many of the pooled ranks whose sum is at least theirs.
    """
    pooled = np.concatenate([values, others])
    if np.isnan(pooled).any():
        return math.nan
    ranks = (2 * stats.rankdata(pooled)).astype(int)  # doubled, since tied values share half ranks
    ways = np.zeros((len(values) + 1, ranks.sum() + 1))  # by how many are picked, and their sum
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] = ways[1:, rank:] + ways[:-1, :-rank]
    rank_sum = ranks[: len(values)].sum()
    return float(ways[-1, rank_sum:].sum() / ways[-1].sum())
