"""Scores a policy on fixed starts, with raw returns, and judges it by what its episodes really were."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.batch.vec_env import make_batch
from agents.evaluation.episodes import Episode, Wrap, check_env_id, play, refuse_endless
from pendulum_envs import is_native
from pendulum_envs.checks import check_count
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.goals import RECOVERY_SECONDS

FIRST_SEED = 1_000_000  # far from the seeds that people train with
DEFAULT_EPISODES, RECOVERY_EPISODES = 20, 100


@dataclass(frozen=True)
class Evaluation:
    """`successes` and `solved` are None where there is no goal, or the episodes were no fair test of it."""

    returns: np.ndarray
    successes: np.ndarray | None
    solved: bool | None

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def solved_share(self) -> float | None:
        return None if self.successes is None else float(self.successes.mean())

    def __str__(self) -> str:
        text = f"return {self.mean_return:.1f} +- {self.returns.std():.1f} over {len(self.returns)} starts"
        if self.successes is not None:
            text += f"; {self.solved_share:.0%} reach the goal"
        return text if self.solved is None else f"{text}: {'solved' if self.solved else 'not solved'}"


def _steps_needed(task: Task) -> int:
    """Of the physics, for an episode to be judged."""
    seconds = RECOVERY_SECONDS if task.starts == "anywhere" else task.goal_seconds
    return task.duration if seconds is None else math.ceil(seconds / task.dt - 1e-9)


@dataclass(frozen=True)
class Episodes:
    task: Task | None  # as the env was made
    played: list[Episode]
    own_starts: np.ndarray | None = None  # with starts="anywhere": those that the env drew

    def _as_it_was(self, episode: Episode) -> Task:
        assert episode.task
        # One that failed early would have gone on for as long as the others.
        longest = max(other.elapsed for other in self.played)
        return episode.task.with_values(duration=longest if episode.terminated else episode.elapsed)

    def _succeeded(self, number: int, episode: Episode) -> bool | None:
        if episode.task is None or episode.start is None or episode.states is None:
            return None
        fair = episode.task.starts_fairly(episode.start) and not episode.lifted
        fair &= self.own_starts is None or np.array_equal(episode.start, self.own_starts[number])
        if not fair or not (episode.terminated or episode.elapsed >= _steps_needed(episode.task)):
            return None
        success = self._as_it_was(episode).succeeded(episode.episode_return, episode.states)
        return None if success is None else bool(success) and not episode.terminated

    def evaluation(self) -> Evaluation:
        returns = np.array([episode.episode_return for episode in self.played])
        outcomes = [self._succeeded(number, episode) for number, episode in enumerate(self.played)]
        if self.task is None or None in outcomes:
            return Evaluation(returns, None, None)
        # Envs whose constants differ may differ in their rule. Then each rule must be met.
        successes, drawn = np.array(outcomes), {name: getattr(self.task, name) for name in self.task.drawn()}
        tasks = {repr(task := self._as_it_was(episode).with_values(**drawn)): task for episode in self.played}
        verdicts = {task.solved(returns, successes) for task in tasks.values()}
        return Evaluation(
            returns, successes, False if False in verdicts else None if None in verdicts else True
        )


def run_episodes(
    policy: Any,
    env_id: str,
    n_episodes: int | None = None,
    seed: int = FIRST_SEED,
    wrapper: Wrap | None = None,
    **env_kwargs: Any,
) -> Episodes:
    """Play one deterministic episode from each of the seeds `seed`, `seed + 1`, ..."""
    check_env_id(env_id)
    if n_episodes is not None:
        check_count("n_episodes", n_episodes)
    refuse_endless(env_kwargs, "scored")
    if not is_native(env_id):
        return Episodes(
            None, play(policy, env_id, n_episodes or DEFAULT_EPISODES, seed, {}, wrapper, env_kwargs)
        )
    task, own_starts = make_batch(env_id, 1, **env_kwargs).task_as_given, None
    count = n_episodes or (RECOVERY_EPISODES if task.starts == "anywhere" else task.goal_starts)
    needs_longer = task.starts == "anywhere" or (
        task.dt < type(task).dt and task.duration < _steps_needed(task)
    )
    if needs_longer and env_kwargs.get("max_episode_steps") is None and "duration" not in env_kwargs:
        env_kwargs |= dict.fromkeys(("duration", "max_episode_steps"), _steps_needed(task))
    if task.starts == "anywhere":
        envs = make_batch(env_id, count, **env_kwargs)
        envs.render_mode = None
        envs.reset(seed=seed)
        own_starts = envs.state
    starts = task.trials(count, np.random.default_rng(seed))
    return Episodes(task, play(policy, env_id, count, seed, starts, wrapper, env_kwargs), own_starts)


def evaluate(
    policy: Any,
    env_id: str,
    n_episodes: int | None = None,
    seed: int = FIRST_SEED,
    wrapper: Wrap | None = None,
    **env_kwargs: Any,
) -> Evaluation:
    """Score an agent, or a function from one observation to one action, on the env's own goal.

    By default it plays as many starts as the goal is defined on. `wrapper` goes around each env, and
    `env_kwargs` are those of `gym.make`.
    """
    return run_episodes(policy, env_id, n_episodes, seed, wrapper, **env_kwargs).evaluation()
