"""Scores a policy on fixed starts, with the env's own returns."""

from typing import Any

import numpy as np

from agents.batch.vec_env import make_batch
from agents.evaluation.env_choice import choose_env, refuse_endless
from agents.evaluation.episodes import Wrap, play
from agents.evaluation.policies import Policy
from agents.evaluation.verdict import Episodes, Evaluation, starts_needed, steps_needed
from pendulum_envs import is_native
from pendulum_envs.checks import check_count
from pendulum_envs.tasks.base import Task

FIRST_SEED = 1_000_000  # far from the seeds that people train with
DEFAULT_EPISODES = 20  # where the env has no goal that says how many


def evaluate(
    policy: Policy,
    env_id: str | None = None,
    n_episodes: int | None = None,
    seed: int = FIRST_SEED,
    wrapper: Wrap | None = None,
    **env_kwargs: Any,
) -> Evaluation:
    """Score a policy without exploration, and say whether it solves the task.

    :param policy: an agent, or a function from one observation to one action
    :param env_id: the env to play; by default the agent's own
    :param n_episodes: by default as many as the goal is defined on, or 20 in another package's env.
        Fewer than the goal's number are never called solved
    :param seed: the first episode's; the others get the numbers that follow
    :param wrapper: a function that wraps each env. Returns stay the env's own
    :param env_kwargs: arguments of `gym.make`. On the agent's own id, those that you leave out are the
        ones that it was trained with, except `randomize`
    """
    env_id, env_kwargs = choose_env(policy, env_id, wrapper, env_kwargs)
    return run_episodes(policy, env_id, n_episodes, seed, wrapper, **env_kwargs).evaluation()


def run_episodes(
    policy: Policy,
    env_id: str,
    n_episodes: int | None = None,
    seed: int = FIRST_SEED,
    wrapper: Wrap | None = None,
    **env_kwargs: Any,
) -> Episodes:
    """The episodes of `evaluate`, in exactly the env that is given."""
    if n_episodes is not None:
        check_count("n_episodes", n_episodes)
    refuse_endless(env_kwargs, "scored")
    if not is_native(env_id):
        count = n_episodes or DEFAULT_EPISODES
        return Episodes(None, play(policy, env_id, count, seed, {}, wrapper, env_kwargs))
    task = make_batch(env_id, 1, **env_kwargs).task_as_given
    count = n_episodes or starts_needed(task)
    length_is_given = any(env_kwargs.get(name) is not None for name in ("max_episode_steps", "duration"))
    if _needs_longer_episodes(task) and not length_is_given:
        env_kwargs["duration"] = steps_needed(task)
        env_kwargs["max_episode_steps"] = steps_needed(task)
    intended_starts = None
    if task.starts == "anywhere":
        envs = make_batch(env_id, count, **env_kwargs | {"render_mode": None})
        envs.reset(seed=seed)
        intended_starts = envs.state
    starts = task.trials(count, np.random.default_rng(seed))
    return Episodes(task, play(policy, env_id, count, seed, starts, wrapper, env_kwargs), intended_starts)


def _needs_longer_episodes(task: Task) -> bool:
    """Whether the id's own number of steps is too short for a verdict, through no choice of a length."""
    finer_steps = task.dt < type(task).dt
    return task.starts == "anywhere" or (finer_steps and task.duration < steps_needed(task))
