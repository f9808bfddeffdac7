"""Judges a policy by what its episodes really were."""

import math
from dataclasses import dataclass

import numpy as np

from agents.evaluation.episodes import Episode
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.goals import RECOVERY_SECONDS

RECOVERY_STARTS = 100


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found.

    :param returns: the env's own return in each episode
    :param successes: whether each episode reached the goal. None where there is no goal, or the episodes
        were no fair test of it
    :param solved: the verdict. None in the same cases, and where there were too few episodes to tell
    """

    returns: np.ndarray
    successes: np.ndarray | None
    solved: bool | None

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return float(self.returns.mean())

    @property
    def solved_share(self) -> float | None:
        """The share of the episodes that reached the goal."""
        return None if self.successes is None else float(self.successes.mean())

    def __str__(self) -> str:
        text = f"return {self.mean_return:.1f} +- {self.returns.std():.1f} over {len(self.returns)} starts"
        if self.successes is None:
            return text
        verdict = {True: "solved", False: "not solved", None: "too few starts for a verdict"}[self.solved]
        return f"{text}; {self.solved_share:.0%} reach the goal: {verdict}"


def starts_needed(task: Task) -> int:
    """How many episodes the task's goal is defined on."""
    return RECOVERY_STARTS if task.starts == "anywhere" else task.goal_starts


def steps_needed(task: Task) -> int:
    """How many steps of the physics an episode must last to be judged."""
    seconds = RECOVERY_SECONDS if task.starts == "anywhere" else task.goal_seconds
    return task.duration if seconds is None else math.ceil(seconds / task.dt - 1e-9)


@dataclass(frozen=True)
class Episodes:
    """The episodes of one evaluation."""

    task: Task | None  # as the env was made; None for another package's env
    played: list[Episode]
    intended_starts: np.ndarray | None = None  # with starts="anywhere": those that the env drew

    def evaluation(self) -> Evaluation:
        returns = np.array([episode.episode_return for episode in self.played])
        outcomes = [self._succeeded(number, episode) for number, episode in enumerate(self.played)]
        if self.task is None or None in outcomes:
            return Evaluation(returns, None, None)
        successes = np.array(outcomes)
        if len(successes) < starts_needed(self.task) and successes.any():
            return Evaluation(returns, successes, None)  # the other starts could turn it either way
        # Envs whose constants differ may differ in their rule. Then each rule must be met.
        verdicts = {task.solved(returns, successes) for task in self._distinct_tasks(self.task)}
        if False in verdicts:
            return Evaluation(returns, successes, False)
        return Evaluation(returns, successes, None if None in verdicts else True)

    def _distinct_tasks(self, as_made: Task) -> list[Task]:
        """Those of the episodes, apart from what each draws anew, such as its goal."""
        undrawn = {name: getattr(as_made, name) for name in as_made.random_constants()}
        tasks = [self._task_of(episode).with_values(**undrawn) for episode in self.played]
        return list({repr(task): task for task in tasks}.values())

    def _task_of(self, episode: Episode) -> Task:
        """With the length that the episode had."""
        assert episode.task
        if not episode.terminated:
            return episode.task.with_values(duration=episode.elapsed)
        # One that failed early would have gone on for as long as the others.
        return episode.task.with_values(duration=max(other.elapsed for other in self.played))

    def _succeeded(self, number: int, episode: Episode) -> bool | None:
        """None if the episode was no fair test."""
        if episode.task is None or episode.start is None or episode.states is None:
            return None
        if episode.lifted or not episode.task.starts_fairly(episode.start):
            return None
        if self.intended_starts is not None and (episode.start != self.intended_starts[number]).any():
            return None
        if not episode.terminated and episode.elapsed < steps_needed(episode.task):
            return None
        success = self._task_of(episode).succeeded(episode.episode_return, episode.states)
        return None if success is None else bool(success) and not episode.terminated
