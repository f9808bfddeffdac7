"""What is measured on a run, and the intervals over seeds. A diverged run counts as the worst."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from agents.studies.records import Record
from agents.training.figures import MEAN_WINDOW

FRESH_SEED = 100  # the studies' seeds start here; tuning used none from 100 to 999


class Claim(NamedTuple):
    claim: str
    measured: str
    verdict: str


def reproduced(*parts: bool | np.bool_) -> str:
    return "reproduced" if all(parts) else "partly" if any(parts) else "not reproduced"


def last_mean(record: Record) -> float:
    """The mean return of the last 100 training episodes, exploration included: paper 1's measure."""
    returns = record.episodes["return"]
    return -math.inf if record.error or returns.empty else float(returns.tail(MEAN_WINDOW).mean())


def greedy_return(record: Record, episode: float = math.inf) -> float:
    """Of the last evaluation up to `episode`."""
    returns = record.evaluations["return"][record.evaluations["episode"] <= episode]
    return -math.inf if record.error or returns.empty else float(returns.iloc[-1])


def ends_solved(record: Record) -> bool:
    return not record.error and bool(record.evaluations["solved"].iloc[-1])


def first_solved(record: Record) -> float:
    episodes = record.evaluations["episode"][record.evaluations["solved"].astype(bool)]
    return math.inf if episodes.empty else float(episodes.iloc[0])


def seconds(record: Record) -> float:
    return float(record.evaluations["seconds"].max())


def each(measure: Callable[[Record], float], records: Iterable[Record]) -> np.ndarray:
    return np.array([measure(record) for record in records])


def _number(value: float) -> str:
    return {math.inf: "never", -math.inf: "diverged"}.get(
        value, f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"
    )


def median_interval(values: np.ndarray) -> str:
    """The median and its 95% interval from order statistics; below six seeds that is the whole range."""
    ordered = np.sort(values)
    skip = max(int(stats.binom.ppf(0.025, len(ordered), 0.5)) - 1, 0)
    return f"{_number(float(np.median(ordered)))} [{_number(ordered[skip])}, {_number(ordered[-1 - skip])}]"


def share_interval(flags: Iterable[object]) -> str:
    """How many, and the exact 95% interval of their share."""
    outcomes = [bool(flag) for flag in flags]
    low, high = stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci()
    return f"{sum(outcomes)}/{len(outcomes)} [{low:.0%}, {high:.0%}]"


def chance_higher(values: np.ndarray, others: np.ndarray) -> float:
    """The p-value of a one-sided Mann-Whitney test that `values` are the higher."""
    return float(stats.mannwhitneyu(values, others, alternative="greater").pvalue)
