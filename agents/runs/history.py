"""What happened during training: every episode, and a greedy evaluation at intervals."""

import functools
import time
from typing import Any

import pandas as pd

from agents.batch.reporting import Episode, reporter_of
from agents.common.algorithm import check_finite_weights
from agents.common.callbacks import EpisodeCallback
from agents.common.clock import cpu_clock
from agents.evaluation.scoring import Episodes, Evaluation, run_episodes
from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import solved_return, training_note

EPISODE_COLUMNS = ["episode", "timesteps", "return", "length"]
EVALUATION_COLUMNS = ["episode", "timesteps", "seconds", "return", "solved_share", "solved"]
EVEN_PARTS = 20  # of the steps, each ended by an evaluation, where a recipe's `evaluate_every` is None
SMALLEST_PART = 100  # steps


class History(EpisodeCallback):
    """Returns are the env's own, whatever the training wrapper does.

    The evaluations' `seconds` are CPU seconds of training, without evaluating and compiling.
    `solved` and `solved_share` are None where the evaluation gives no verdict.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.episode_rows: list[list[Any]] = []
        self.evaluation_rows: list[list[Any]] = []
        self.stop = False
        self._ended: list[Episode] = []  # reported, and not yet in the rows

    @property
    def episodes(self) -> pd.DataFrame:
        table = pd.DataFrame(self.episode_rows, columns=EPISODE_COLUMNS)
        table.attrs["note"] = training_note(self.recipe)
        return table

    @property
    def evaluations(self) -> pd.DataFrame:
        table = pd.DataFrame(self.evaluation_rows, columns=EVALUATION_COLUMNS)
        table.attrs["solved_return"] = self._solved_return
        return table

    @functools.cached_property
    def _solved_return(self) -> float | None:
        return solved_return(self.recipe)

    @property
    def seconds(self) -> float:
        """By the wall clock, since `learn` began."""
        return time.perf_counter() - self._began

    @property
    def cpu_seconds(self) -> float:
        return cpu_clock() - self._clock_start

    def on_evaluation(self, episodes: Episodes) -> None:
        """For subclasses; the evaluation is in `evaluation_rows` already."""

    def _on_training_start(self) -> None:
        self._began, self._has_rollouts = time.perf_counter(), False
        self._clock_start = cpu_clock() - (self.evaluation_rows[-1][2] if self.evaluation_rows else 0)
        self._reporter = reporter_of(self.training_env)
        self._reporter.listener = self._ended.extend

    def _add_episodes(self) -> None:
        for number, episode in enumerate(self._ended, len(self.episode_rows) + 1):
            self.episode_rows.append(
                [number, self.model.num_timesteps, float(episode["r"]), int(episode["l"])]
            )
        self._ended.clear()

    def _ends_a_part(self) -> bool:
        steps, total = self.model.num_timesteps, self.model._total_timesteps
        last = self.evaluation_rows[-1][1] if self.evaluation_rows else 0
        part = max(total // EVEN_PARTS, SMALLEST_PART)
        return self.recipe.evaluate_every is None and steps // part > last // part and steps < total

    def _on_rollout_start(self) -> None:
        """The policy has just been updated. Within a rollout, it would be scored again unchanged."""
        self._has_rollouts = True
        if self._ends_a_part():
            self.evaluate()

    def _on_step(self) -> bool:
        before, every = len(self.episode_rows), self.recipe.evaluate_every
        self._add_episodes()
        last_step = self.num_timesteps >= self.model._total_timesteps
        by_episodes = every and len(self.episode_rows) // every > before // every and not last_step
        if by_episodes or (not self._has_rollouts and self._ends_a_part()):
            self.evaluate()
        return not self.stop

    def _on_training_end(self) -> None:
        self._add_episodes()
        self._reporter.listener = None
        if self.evaluation_rows and self.evaluation_rows[-1][1] == self.model.num_timesteps:
            self.evaluation_rows.pop()
        self.evaluate()

    def evaluate(self) -> None:
        seconds = self.cpu_seconds
        check_finite_weights(self.model)
        episodes = run_episodes(self.model, self.recipe.env_id, **self.recipe.env_kwargs)
        result = episodes.evaluation()
        solved = None if result.solved is None else bool(result.solved)
        place = [len(self.episode_rows), self.model.num_timesteps, round(seconds, 3)]
        self.evaluation_rows.append([*place, result.mean_return, result.solved_share, solved])
        self._tell_the_logger(result)
        self.on_evaluation(episodes)
        self._clock_start = cpu_clock() - seconds

    def _tell_the_logger(self, result: Evaluation) -> None:
        """Under the names that SB3's `EvalCallback` uses, so that TensorBoard overlays the two."""
        scores = {
            "mean_reward": result.mean_return,
            "success_rate": result.solved_share,
            "solved": result.solved,
        }
        for name, score in scores.items():
            if score is not None:
                self.logger.record(f"eval/{name}", float(score))
        self.logger.dump(self.model.num_timesteps)
