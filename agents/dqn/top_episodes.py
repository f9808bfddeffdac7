"""A replay buffer of the best episodes so far (paper 2, section 4.1.1)."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from agents.common.storage import FORMAT_VERSION, check_format_version
from agents.dqn.transition_pool import TransitionPool
from pendulum_envs.checks import check_count


class Episode(NamedTuple):
    """What `score` is given. Each array has a row for each step.

    :param observations: those before the step
    :param next_observations: those after it
    :param actions: as the algorithm stores them
    :param rewards: before any normalisation
    :param terminated: 1 at a terminal step, and 0 at the others
    """

    observations: np.ndarray
    next_observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Episode":
        """Views of the fields of a structured array.

        :param rows: transitions, as the buffer stores them
        """
        return cls(*(rows[name] for name in cls._fields))


@dataclass
class _Kept:
    """An episode that is in the buffer."""

    episode_return: float
    holders: int  # how many of the two lists, best and recent, have it


class TopEpisodesReplayBuffer(ReplayBuffer):
    """Keeps the `n_episodes` finished episodes with the highest return, and the latest `recent_episodes`.

    Every kept transition is equally likely to be sampled. Until an episode has finished, samples come from
    the unfinished ones. It serves SB3's DQN, SAC and TD3, which pass the first six arguments themselves.

    :param buffer_size: ignored, since the size is counted in episodes
    :param observation_space: any but a `Dict`
    :param action_space: the env's
    :param device: where the samples go
    :param n_envs: how many envs add a transition at once
    :param optimize_memory_usage: must be False
    :param handle_timeout_termination: whether the step that reaches a time limit counts as not terminal
    :param n_episodes: how many of the best episodes to keep. A tie keeps the older one
    :param recent_episodes: how many of the latest episodes to keep as well
    :param score: ranks the episodes in place of their return. It is a function of one episode, which has
        the arrays `observations`, `next_observations`, `actions`, `rewards` and `terminated`
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: th.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_episodes: int = 100,
        recent_episodes: int = 0,
        score: Callable[[Episode], float] | None = None,
    ) -> None:
        check_count("n_episodes", n_episodes)
        check_count("recent_episodes", recent_episodes, low=0)
        if isinstance(observation_space, spaces.Dict):
            raise TypeError("TopEpisodesReplayBuffer does not take a Dict observation space")
        if optimize_memory_usage:
            raise ValueError("TopEpisodesReplayBuffer does not support optimize_memory_usage")
        if score is not None and not callable(score):
            raise TypeError(f"score must be a function of an episode, got {score!r}")
        # ReplayBuffer's own constructor would allocate `buffer_size` transitions.
        BaseBuffer.__init__(self, buffer_size, observation_space, action_space, device, n_envs)
        self.format_version = FORMAT_VERSION
        self.optimize_memory_usage = False
        self.handle_timeout_termination = handle_timeout_termination
        self.n_episodes = n_episodes
        self.recent_episodes = recent_episodes
        self.score = score
        self._row = np.dtype(
            [
                ("observations", observation_space.dtype, self.obs_shape),
                ("next_observations", observation_space.dtype, self.obs_shape),
                ("actions", self._maybe_cast_dtype(action_space.dtype), (self.action_dim,)),
                ("rewards", np.float32),
                ("terminated", np.float32),
            ],
            align=True,
        )
        self.reset()

    def reset(self) -> None:
        """Drop every episode, finished or not."""
        self._pool = TransitionPool(self._row)
        self._kept: dict[int, _Kept] = {}  # by each episode's number, in the order of finishing
        self._best: list[tuple[float, int]] = []  # a heap of (score, -number): the first to go is on top
        self._recent: deque[int] = deque()  # the numbers of the latest
        self._finished = 0  # how many episodes have been numbered
        self._counts_steps: bool | None = None  # whether info["step"] can be trusted; known at the first step
        self._clear_unfinished(self.n_envs)

    def _clear_unfinished(self, n_envs: int) -> None:
        self.n_envs = n_envs
        self._unfinished = np.zeros((64, n_envs), self._row)  # a row for each call of `add`
        self._columns = Episode.of(self._unfinished)
        self._now = 0  # the row that the next call fills
        self._began = np.zeros(n_envs, np.int64)  # the row where each env's episode starts
        self._whole = np.ones(n_envs, bool)  # False if we missed that start
        # What the next call will bring if no episode is broken off: step counts, and observations.
        self._expected_steps = [1] * n_envs
        self._expected_bytes = b""

    def __getstate__(self) -> dict[str, Any]:
        # `save_replay_buffer` uses plain pickle, which refuses a lambda.
        return self.__dict__ | {"_columns": None, "score": cloudpickle.dumps(self.score)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state.get("format_version"), "the replay buffer")
        self.__dict__.update(state, score=cloudpickle.loads(state["score"]))
        self._columns = Episode.of(self._unfinished)

    @property
    def episode_returns(self) -> list[float]:
        """The returns of the episodes that it holds, highest first."""
        return sorted((kept.episode_return for kept in self._kept.values()), reverse=True)

    def size(self) -> int:
        """The number of transitions in finished episodes."""
        return self._pool.size

    def add(
        self,
        obs: np.ndarray,
        next_obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        """Add one step of each env. An episode is ranked when it ends.

        :param obs: the observations before the step
        :param next_obs: those after it; at an episode's end, its last
        :param action: each env's action
        :param reward: each env's reward
        :param done: whether each env's episode has ended
        :param infos: each env's info
        """
        if len(infos) != self.n_envs:  # loaded into a model with another number of envs
            self._clear_unfinished(len(infos))
        if self._now == len(self._unfinished):
            self._make_room()
        if obs.ndim == 1:  # a Discrete space
            obs = obs.reshape(self.n_envs, *self.obs_shape)
            next_obs = next_obs.reshape(self.n_envs, *self.obs_shape)
        self._columns.observations[self._now] = obs
        self._columns.next_observations[self._now] = next_obs
        self._columns.actions[self._now] = action.reshape(self.n_envs, -1)
        self._columns.rewards[self._now] = reward

        steps = self._step_counts(infos)
        if obs.tobytes() != self._expected_bytes or steps != self._expected_steps:
            self._drop_broken_episodes(steps)
        self._expected_bytes = next_obs.tobytes()
        self._expected_steps = [step + 1 for step in steps]
        self._now += 1

        for env in done.nonzero()[0].tolist():
            self._end_episode(env, infos[env])

    def _step_counts(self, infos: list[dict[str, Any]]) -> list[int]:
        """Each env's number of this step in its episode, or none if the envs do not count single steps."""
        if self._counts_steps is None:  # only our envs' info["step"] is known, and a frame skip spoils it
            self._counts_steps = all("height" in info and info.get("step") == 1 for info in infos)
        if not self._counts_steps:
            return []
        return [info.get("step", 0) for info in infos]

    def _drop_broken_episodes(self, steps: list[int]) -> None:
        """SB3 resets envs and skips transitions without telling its buffer. Never splice across that."""
        now = self._now
        running = self._began < now
        differences = self._columns.observations[now] != self._columns.next_observations[now - 1]
        jumped = differences.reshape(self.n_envs, -1).any(axis=1)
        broken = running & jumped
        if any(steps):
            counts = np.array(steps)
            broken |= running & (counts != self._expected_steps)
            # The return of an episode that we joined part-way is unknown, so it cannot be ranked.
            # If the count broke but the observation did not, that observation is a stale one.
            starts_here = broken | ~running
            is_first_step = (counts == 1) & (jumped | ~running)
            self._whole = np.where(starts_here, is_first_step, self._whole)
        self._began[broken] = now

    def _make_room(self) -> None:
        """Move the rows of the running episodes to the top of a new table, which has rows to spare."""
        oldest = self._began.min()
        live = self._unfinished[oldest:]
        capacity = max(2 * len(live), len(self._unfinished))
        self._unfinished = np.zeros((capacity, self.n_envs), self._row)
        self._unfinished[: len(live)] = live
        self._columns = Episode.of(self._unfinished)
        self._began -= oldest
        self._now = len(live)

    def _end_episode(self, env: int, info: dict[str, Any]) -> None:
        rows = self._unfinished[self._began[env] : self._now, env].copy()
        timed_out = self.handle_timeout_termination and info.get("TimeLimit.truncated", False)
        rows["terminated"][-1] = not timed_out
        # In any env, a monitor's count shows a lost step, or two episodes run together.
        # A count that is higher still is that of a monitor beneath a frame skip.
        monitored_steps = info.get("episode", {}).get("l", len(rows))
        is_spliced = monitored_steps < len(rows) or monitored_steps == len(rows) + 1
        if self._whole[env] and not is_spliced:
            self._rank(rows)
        self._began[env] = self._now
        self._whole[env] = True

    def _rank(self, rows: np.ndarray) -> None:
        """Put a finished episode on both lists, and take off each the one that it has too many."""
        episode_return = float(rows["rewards"].sum(dtype=np.float64))
        score = self.score(Episode.of(rows)) if self.score else episode_return
        if math.isnan(score):
            raise ValueError("an episode's score is NaN, so it cannot be ranked")
        number = self._finished
        self._finished += 1
        self._kept[number] = _Kept(episode_return, holders=2)
        self._recent.append(number)
        heapq.heappush(self._best, (float(score), -number))
        if len(self._best) > self.n_episodes:
            _, negated_number = heapq.heappop(self._best)
            self._release(-negated_number)
        if len(self._recent) > self.recent_episodes:
            self._release(self._recent.popleft())
        if number in self._kept:
            self._pool.add(number, rows)

    def _release(self, number: int) -> None:
        """One list has let go of this episode. It leaves the buffer when both have."""
        self._kept[number].holders -= 1
        if not self._kept[number].holders:
            del self._kept[number]
            self._pool.discard(number)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        """Draw transitions uniformly, with replacement.

        :param batch_size: how many
        :param env: normalises their observations and rewards, by its present statistics
        """
        rows = self._pool.rows if self._pool.size else self._unfinished_rows()
        if not len(rows):
            raise ValueError("cannot sample from an empty replay buffer")
        # NumPy's global generator is the one that SB3 seeds.
        batch = rows.take(np.random.randint(len(rows), size=batch_size))  # noqa: NPY002
        arrays = (
            self._normalize_obs(batch["observations"], env),
            batch["actions"],
            self._normalize_obs(batch["next_observations"], env),
            batch["terminated"][:, None],
            self._normalize_reward(batch["rewards"][:, None], env),
        )
        return ReplayBufferSamples(*(th.from_numpy(np.array(array)).to(self.device) for array in arrays))

    def _unfinished_rows(self) -> np.ndarray:
        """The transitions of the running episodes, or of the dropped ones if none has a step yet."""
        rows = self._unfinished[: self._now]
        running = np.arange(self._now)[:, None] >= self._began
        return rows[running] if running.any() else rows.ravel()
