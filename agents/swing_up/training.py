"""The starts and the reward that the swing-up recipes train on. Scores never use them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.vec_env import NativeWrapper, Outcome
from agents.swing_up.curriculum import DRILL, DRILL_SPREADS, KINDS, LENGTHS, Curriculum
from agents.swing_up.features import Layout
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive

ROUND = 8  # episodes end only every so many steps, since restarting many envs costs little more than one
SHARES = {"drill": 0.4, "rewound": 0.3, "resting": 0.1, "anywhere": 0.2}
BONUS_WIDTH = 0.1  # in the sum of the links' 1 - cosine


def _hold_actions(batch: Any, seconds: float) -> None:
    """In seconds, so that the discount and the episodes' lengths suit any `dt`. A given repeat stays."""
    task = batch.task_as_given
    if task.action_repeat == 1:
        batch.action_repeat = max(1, round(seconds / task.dt))
        if (finer := int(type(task).dt / task.dt)) > 1:
            batch.duration = task.duration * min(finer, batch.action_repeat)


class SwingUpTraining(NativeWrapper):
    """Short episodes from the starts of `curriculum.py`, and a reward for being at the goal and still.

    It reads only observations and their published ranges. The returns in the infos stay the env's own.
    """

    def __init__(
        self,
        venv: VecEnv,
        shares: Mapping[str, float] = SHARES,
        episode_steps: int = 160,
        bonus: float = 0.5,
        spin_cost: float = 0.24,
        base_cost: float = 0.3,
        failure_cost: float = 10.0,
        hold_seconds: float | None = None,
        drill_spreads: tuple[float, float] = DRILL_SPREADS,
    ) -> None:
        super().__init__(venv)
        if not isinstance(shares, Mapping):
            raise TypeError(f"shares must be a dict with a share for some of {KINDS}, got {shares!r}")
        for kind, share in shares.items():
            check_choice("each kind in shares", kind, KINDS)
            check_number(f"shares[{kind!r}]", share, low=0)
        check_positive("the sum of shares", sum(shares.values()))
        check_count("episode_steps", episode_steps, low=round(ROUND / LENGTHS[DRILL]))
        costs = {"spin_cost": spin_cost, "base_cost": base_cost, "failure_cost": failure_cost}
        for name, value in {"bonus": bonus, **costs}.items():
            check_number(name, value, low=0)
        least, most = self.drill_spreads = drill_spreads
        check_positive("the least of drill_spreads", least)
        check_number("the most of drill_spreads", most, low=least)
        if hold_seconds is not None:
            check_positive("hold_seconds", hold_seconds)
            _hold_actions(self.venv.batch, hold_seconds)
        self.layout, self.shares, self.episode_steps = (
            Layout.of(venv.observation_space),
            shares,
            episode_steps,
        )
        self.bonus, self.spin_cost, self.base_cost, self.failure_cost = (
            bonus,
            spin_cost,
            base_cost,
            failure_cost,
        )
        self._rng = np.random.default_rng()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._rng = np.random.default_rng(None if seed is None else [seed, 1])  # not the agent's own stream
        return self.venv.seed(seed)

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        if options and any(options):
            raise ValueError("SwingUpTraining draws the starts itself, so it takes no reset options")

    def reset(self) -> np.ndarray:
        self.venv.reset()
        self._usual = np.asarray(self.venv.batch.observation_ranges, np.float32)[:, 1]
        self.curriculum = Curriculum(
            self.layout, self._usual, self.shares, self.num_envs, self._rng, self.drill_spreads
        )
        self._clock, self._deadlines = 0, np.zeros(self.num_envs, int)
        observations = self._restart(np.arange(self.num_envs))
        self._deadlines = ROUND * (1 + self._rng.integers(self._deadlines // ROUND))  # staggered
        return observations

    def advance(self, actions: np.ndarray) -> Outcome:
        observations, _, failed, truncated, info = self.venv.advance(actions)
        self._clock += 1
        if self.layout.has_base:  # the cart-pole would go on beyond its track
            failed = failed | (np.abs(observations[:, 0]) > self._usual[0])
        if self._clock % (ROUND // 2) == 1:
            young = info["step"] <= LENGTHS[DRILL] * self.episode_steps
            self.curriculum.note_falls(young.nonzero()[0], observations)
        rewards = self.rewards(observations)
        rewards[failed] = -self.failure_cost
        truncated = truncated | (self._deadlines <= self._clock)
        return Outcome(observations, rewards, failed, truncated, info)

    def next_episodes(self, envs: np.ndarray, final_observations: np.ndarray) -> np.ndarray:
        self.curriculum.note_ends(envs, final_observations)
        return self._restart(envs)

    def rewards(self, observations: np.ndarray) -> np.ndarray:
        layout, rows = self.layout, np.ascontiguousarray(observations.T)
        alignments = layout.alignments(rows)
        heights = 0.5 + 0.5 * alignments
        # The product pays only for all links together; the mean gives a slope where the product is flat.
        reward = 0.8 * heights.prod(axis=0) + 0.2 * heights.mean(axis=0)
        reward += self.bonus * np.exp((alignments - 1).sum(axis=0) / BONUS_WIDTH)
        cost = self.spin_cost * np.abs(rows[layout.spins] / self._usual[layout.spins, None]).sum(axis=0)
        if layout.has_base:
            cost += self.base_cost * np.square(rows[0] / self._usual[0])
        return reward * np.exp(-cost)

    def _restart(self, envs: np.ndarray) -> np.ndarray:
        (starts, lengths), goals = self.curriculum.start(envs), self.layout.goals
        self._deadlines[envs] = (self._clock + np.rint(lengths * self.episode_steps)) // ROUND * ROUND
        return self.venv.restart(
            envs, starts[:, : goals.start], starts[:, goals] if self.layout.has_goals else None
        )
