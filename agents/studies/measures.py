"""What is measured on a run, and the intervals over seeds.

A diverged run counts as the worst. NaN means that there was nothing to measure.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from agents.runs.figures import MEAN_WINDOW
from agents.studies.records import Record

FRESH_SEED = 100  # the studies' seeds start here; tuning used none from 100 to 999
TEN_SEEDS, FIVE_SEEDS = (range(FRESH_SEED, FRESH_SEED + count) for count in (10, 5))
SEEDS_FOR_95 = 6  # the range of fewer covers the median less often than 95 times in 100


class Claim(NamedTuple):
    claim: str
    measured: str
    verdict: str


def reproduced(*parts: bool | np.bool_) -> str:
    return "reproduced" if all(parts) else "partly" if any(parts) else "not reproduced"


def target_met(condition: bool | np.bool_) -> str:
    return "met" if condition else "not met"


def last_mean(record: Record) -> float:
    """The mean return of the last 100 training episodes, exploration included: paper 1's measure."""
    return -math.inf if record.error else float(record.episodes["return"].tail(MEAN_WINDOW).mean())


def greedy_return(record: Record, episode: float = math.inf) -> float:
    """Of the last evaluation up to `episode`."""
    returns = record.evaluations["return"][record.evaluations["episode"] <= episode]
    if record.error:
        return -math.inf
    return math.nan if returns.empty else float(returns.iloc[-1])


def have_verdicts(records: Iterable[Record]) -> bool:
    """Whether any evaluation said "solved" or "not solved". If not, the next two measures mean nothing."""
    return any(record.evaluations["solved"].notna().any() for record in records)


def ends_solved(record: Record) -> bool:
    return not record.error and bool(record.evaluations["solved"].eq(True).iloc[-1])


def first_solved(record: Record, column: str = "episode") -> float:
    """In episodes, or in the evaluations' "timesteps" or "seconds"."""
    places = record.evaluations[column][record.evaluations["solved"].eq(True)]
    return math.inf if record.error or places.empty else float(places.iloc[0])


def steps(record: Record) -> float:
    return float(record.evaluations["timesteps"].max())


def seconds(record: Record) -> float:
    """Of CPU time spent training. The records of release 0.1.0 have the wall clock's."""
    return float(record.evaluations["seconds"].max())


def each(measure: Callable[[Record], float], records: Iterable[Record]) -> np.ndarray:
    return np.array([measure(record) for record in records])


def most(flags: np.ndarray) -> bool:
    """What a variant "does" is what more than half of its seeds do."""
    return bool(np.mean(flags) > 0.5)


def interval(values: np.ndarray) -> np.ndarray:
    """The ends of `median_interval`'s interval, over the first axis."""
    skip = max(int(stats.binom.ppf(0.025, len(values), 0.5)) - 1, 0)
    return np.sort(values, axis=0)[[skip, -1 - skip]]


def median_interval(values: np.ndarray, endless: str = "never", missing: str = "not measured") -> str:
    """The median, and an interval from order statistics that covers the true one at least 95% of the time.

    Too few seeds have no such interval. They get their range, and how often that covers the median.
    """

    def number(value: float) -> str:
        digits = f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"
        return {math.inf: endless, -math.inf: "diverged"}.get(value, digits)

    ordered = np.sort(values[~np.isnan(values)])
    if not (count := len(ordered)):
        return missing
    median, note = number(float(np.median(ordered))), ""
    if count < len(values):
        note = f"; {missing} in {len(values) - count} of {len(values)} seeds"
    if count == 1:
        return f"{median} (one seed){note}"
    if count < SEEDS_FOR_95:  # it misses only if all seeds fall on one side
        note = f" ({1 - 2 * 0.5**count:.0%}){note}"
    low, high = interval(ordered)
    return f"{median} [{number(low)}, {number(high)}]{note}"


def share_interval(flags: Iterable[object]) -> str:
    """How many, and the exact 95% interval of their share."""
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
    return float(ways[-1, ranks[: len(values)].sum() :].sum() / ways[-1].sum())
