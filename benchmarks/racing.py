"""Times a training until its env is solved, and searches for the settings that get there soonest."""

import math
import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from agents import EpisodeCallback, evaluate

Choices = dict[str, Any]


class Stopwatch(EpisodeCallback):
    """Scores the agent, off the clock, after `first` seconds and whenever its time has grown by a tenth."""

    def __init__(self, budget: float, first: float, env_id: str, **env_kwargs: Any) -> None:
        super().__init__()
        self.budget, self.env_id, self.env_kwargs = budget, env_id, env_kwargs
        self.solved_at, self.best, self._due, self._start = math.inf, -math.inf, first, time.process_time()

    def _on_step(self) -> bool:
        seconds = time.process_time() - self._start
        if seconds < min(self._due, self.budget):
            return True
        result = evaluate(self.model, self.env_id, **self.env_kwargs)
        if result.solved is None:
            raise ValueError(f"{self.env_id} gives no verdict with {self.env_kwargs}, so no run could win")
        self.best, self._due = max(self.best, result.mean_return), 1.1 * seconds
        self._start = time.process_time() - seconds
        if result.solved:
            self.solved_at = seconds
        return not result.solved and seconds < self.budget


def climb(
    space: Mapping[str, list[Any]], race: Callable[[Choices, float], Stopwatch], trials: int, budget: float
) -> Choices:
    """From the first value of each. A trial changes two of the best so far, and stops once it has lost."""
    rng, best, least = (
        random.Random(0),
        {key: values[0] for key, values in space.items()},
        (math.inf, math.inf),
    )
    for trial in range(trials):
        keys = rng.sample(list(space), 2) if trial else []
        choices = best | {key: rng.choice([v for v in space[key] if v != best[key]]) for key in keys}
        result = race(choices, min(budget, least[0]))
        print(choices, result.solved_at, result.best, flush=True)
        if (cost := (result.solved_at, -result.best)) < least:  # unsolved runs rank by their return
            best, least = choices, cost
    return best
