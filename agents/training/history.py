"""What happened during training: every episode, and a greedy evaluation at intervals."""

import time
from typing import Any

import pandas as pd

from agents.common.algorithm import check_finite_weights
from agents.common.callbacks import EpisodeCallback
from agents.recipe import Recipe
from agents.training.evaluation import Episodes, run_episodes

EPISODE_COLUMNS = ["episode", "timesteps", "return", "length"]
EVALUATION_COLUMNS = ["episode", "timesteps", "seconds", "return", "solved_share", "solved"]


class History(EpisodeCallback):
    """`seconds` counts training alone. Returns are the env's own, whatever the training wrapper does."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.episode_rows: list[list[Any]] = []
        self.evaluation_rows: list[list[Any]] = []
        self.stop = False

    @property
    def episodes(self) -> pd.DataFrame:
        return pd.DataFrame(self.episode_rows, columns=EPISODE_COLUMNS)

    @property
    def evaluations(self) -> pd.DataFrame:
        return pd.DataFrame(self.evaluation_rows, columns=EVALUATION_COLUMNS)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._clock_start

    def on_evaluation(self, episodes: Episodes) -> None:
        """For subclasses; the evaluation is in `evaluation_rows` already."""

    def _on_training_start(self) -> None:
        self._clock_start = time.perf_counter() - (self.evaluation_rows[-1][2] if self.evaluation_rows else 0)

    def _on_step(self) -> bool:
        before, every = len(self.episode_rows), self.recipe.evaluate_every
        for env in self.locals["dones"].nonzero()[0]:
            if episode := self.locals["infos"][env].get("episode"):
                row = [len(self.episode_rows) + 1, self.num_timesteps, float(episode["r"]), int(episode["l"])]
                self.episode_rows.append(row)
        last_step = self.num_timesteps >= self.locals["total_timesteps"]
        if len(self.episode_rows) // every > before // every and not last_step:
            self.evaluate()
        return not self.stop

    def _on_training_end(self) -> None:
        if self.evaluation_rows and self.evaluation_rows[-1][1] == self.model.num_timesteps:
            self.evaluation_rows.pop()
        self.evaluate()

    def evaluate(self) -> None:
        seconds = self.seconds
        check_finite_weights(self.model)
        episodes = run_episodes(self.model, self.recipe.env_id, **self.recipe.env_kwargs)
        result = episodes.evaluation()
        place = [len(self.episode_rows), self.model.num_timesteps, round(seconds, 3)]
        self.evaluation_rows.append(
            [*place, result.mean_return, result.solved_share or 0.0, bool(result.solved)]
        )
        self.on_evaluation(episodes)
        self._clock_start = time.perf_counter() - seconds
