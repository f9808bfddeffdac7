"""What happened during training: every episode, and a greedy evaluation at intervals."""

import functools
import time
from typing import Any

import pandas as pd
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from agents.batch.reporting import Episode, reporter_of
from agents.common.algorithm import check_finite_weights
from agents.common.callbacks import EpisodeCallback
from agents.common.clock import cpu_clock
from agents.evaluation.scoring import run_episodes
from agents.evaluation.verdict import Episodes, Evaluation
from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import solved_return, training_note

EPISODE_COLUMNS = ["episode", "timesteps", "return", "length"]
EVALUATION_COLUMNS = ["episode", "timesteps", "seconds", "return", "solved_share", "solved"]
EVEN_PARTS = 20  # of the steps, each ended by an evaluation, where a recipe's `evaluate_every` is None
SMALLEST_PART = 100  # steps


class _StopError(Exception):
    """Ends the training of an algorithm that, like ARS, takes no notice of a callback's False."""


class History(EpisodeCallback):
    """Returns are the env's own, whatever the training wrapper does.

    The evaluations' `seconds` are CPU seconds of training, without evaluating and compiling.
    `solved` and `solved_share` are None where the evaluation gives no verdict.
    Setting `stop` ends the training, and `until_solved` does that at the first solved evaluation.
    """

    def __init__(self, recipe: Recipe, until_solved: bool = False) -> None:
        super().__init__()
        self.recipe = recipe
        self.episode_rows: list[list[Any]] = []
        self.evaluation_rows: list[list[Any]] = []
        self.stop = False
        self._until_solved = until_solved
        self._has_asked_to_stop = False
        self._within_train = False
        self._ended: list[Episode] = []  # reported, and not yet in the rows
        self._latest: Evaluation | None = None

    def train(self, agent: BaseAlgorithm, *callbacks: BaseCallback) -> None:
        """Let the agent learn up to the recipe's budget. Any algorithm heeds `stop` in here."""
        remaining = self.recipe.total_timesteps - agent.num_timesteps
        self._within_train = True
        try:
            agent.learn(remaining, [self, *callbacks], reset_num_timesteps=False)
        except _StopError:
            self.on_training_end()
        finally:
            self._within_train = False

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
        """Of training, in this and any earlier part of the run."""
        return cpu_clock() - self._clock_start

    def latest_evaluation(self) -> Evaluation:
        """The one that ended the training, or a new one if nothing was left to train."""
        return self._latest or self._play().evaluation()

    def on_evaluation(self, episodes: Episodes) -> None:
        """For subclasses; the evaluation is in `evaluation_rows` already."""

    def _last_evaluated(self, column: str) -> float:
        return self.evaluation_rows[-1][EVALUATION_COLUMNS.index(column)] if self.evaluation_rows else 0

    def _on_training_start(self) -> None:
        self._began = time.perf_counter()
        self._clock_start = cpu_clock() - self._last_evaluated("seconds")
        self._has_rollouts = False
        self._reporter = reporter_of(self.training_env)
        self._reporter.listener = self._ended.extend

    def _on_rollout_start(self) -> None:
        """The policy has just been updated. Within a rollout, it would be scored again unchanged."""
        self._has_rollouts = True
        if not self.stop and self._has_ended_a_part():
            self.evaluate()
        if self.stop and self._within_train:  # `_on_step` may be skipped until an episode ends
            raise _StopError

    def _on_step(self) -> bool:
        if self._has_asked_to_stop and self._within_train:
            raise _StopError
        episodes_before = len(self.episode_rows)
        self._add_episodes()
        if self._is_due_by_episodes(episodes_before) or (not self._has_rollouts and self._has_ended_a_part()):
            self.evaluate()
        self._has_asked_to_stop = self.stop
        return not self.stop

    def _on_training_end(self) -> None:
        self._add_episodes()
        self._reporter.listener = None
        if self.evaluation_rows and self._last_evaluated("timesteps") == self.model.num_timesteps:
            self.evaluation_rows.pop()  # the policy may have been updated since
        self.evaluate()

    def _add_episodes(self) -> None:
        for episode in self._ended:
            number = len(self.episode_rows) + 1
            self.episode_rows.append(
                [number, self.model.num_timesteps, float(episode["r"]), int(episode["l"])]
            )
        self._ended.clear()

    def _is_due_by_episodes(self, episodes_before: int) -> bool:
        every = self.recipe.evaluate_every
        if every is None or self.num_timesteps >= self.model._total_timesteps:
            return False
        return len(self.episode_rows) // every > episodes_before // every

    def _has_ended_a_part(self) -> bool:
        steps = self.model.num_timesteps
        total = self.model._total_timesteps
        if self.recipe.evaluate_every is not None or steps >= total:
            return False
        part = max(total // EVEN_PARTS, SMALLEST_PART)
        return steps // part > self._last_evaluated("timesteps") // part

    def _play(self) -> Episodes:
        return run_episodes(self.model, self.recipe.env_id, **self.recipe.env_kwargs)

    def evaluate(self) -> None:
        """Score the model now, off the clock."""
        seconds = self.cpu_seconds
        check_finite_weights(self.model)
        episodes = self._play()
        result = episodes.evaluation()
        self._latest = result
        place = [len(self.episode_rows), self.model.num_timesteps, round(seconds, 3)]
        self.evaluation_rows.append([*place, result.mean_return, result.solved_share, result.solved])
        if self._until_solved and result.solved:
            self.stop = True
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
