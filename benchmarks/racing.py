"""Times a training until its env is solved, and searches for the settings that get there soonest."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from agents import EpisodeCallback, evaluate
from agents.common.clock import cpu_clock
from agents.studies.measures import median_interval

Choices = dict[str, Any]


class Stopwatch(EpisodeCallback):
    """Scores the agent, off the clock, after `first` seconds and whenever its time has grown by a tenth.

    It ends the training once that is solved, or after `budget` seconds. Compilation is off the clock too.
    """

    def __init__(self, budget: float, first: float, env_id: str, **env_kwargs: Any) -> None:
        super().__init__()
        self.budget = budget
        self.env_id = env_id
        self.env_kwargs = env_kwargs
        self.solved_at = math.inf
        self.best_return = -math.inf
        self._next_score_at = first
        self._start = cpu_clock()

    def _on_step(self) -> bool:
        seconds = cpu_clock() - self._start
        if seconds < min(self._next_score_at, self.budget):
            return True
        result = evaluate(self.model, self.env_id, **self.env_kwargs)
        if result.solved is None:
            raise ValueError(f"{self.env_id} gives no verdict with {self.env_kwargs}, so no run could win")
        self.best_return = max(self.best_return, result.mean_return)
        self._next_score_at = 1.1 * seconds
        self._start = cpu_clock() - seconds
        if result.solved:
            self.solved_at = seconds
        return not result.solved and seconds < self.budget


def race_rows(times: Mapping[str, Sequence[float]]) -> list[list[str]]:
    """For each contestant: its seconds to solve, its solved seeds, and its time against the first one's."""
    first_median = np.median(next(iter(times.values())))
    rows = []
    for name, seconds in times.items():
        solved = f"{np.isfinite(seconds).sum()}/{len(seconds)}"
        ratio = f"{np.median(seconds) / first_median:.1f}x"
        rows.append([name, median_interval(np.array(seconds)), solved, ratio])
    return rows


def climb(
    space: Mapping[str, list[Any]], race: Callable[[Choices, float], Stopwatch], trials: int, budget: float
) -> Choices:
    """Hill climbing from the first value of each setting.

    A trial changes two settings of the best so far, and stops once it has lost.
    """
    rng = random.Random(0)
    best = {name: values[0] for name, values in space.items()}
    lowest_cost = (math.inf, math.inf)
    for trial in range(trials):
        choices = dict(best)
        changed = rng.sample(list(space), 2) if trial else []
        for name in changed:
            choices[name] = rng.choice([value for value in space[name] if value != best[name]])
        result = race(choices, min(budget, lowest_cost[0]))
        print(choices, result.solved_at, result.best_return, flush=True)
        cost = (result.solved_at, -result.best_return)  # unsolved runs rank by their return
        if cost < lowest_cost:
            best = choices
            lowest_cost = cost
    return best
