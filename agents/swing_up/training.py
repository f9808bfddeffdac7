"""The starts and the reward that the swing-up recipes train on. Scores never use them."""

from collections.abc import Mapping, Sequence

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.vec_env import NativeWrapper, Outcome
from agents.swing_up.curriculum import DRILL, DRILL_SPREADS, KINDS, LENGTHS, Curriculum
from agents.swing_up.features import Layout
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive
from pendulum_envs.episode_length import NO_LIMIT
from pendulum_envs.vector import PendulumVectorEnv

SHARES = {"drill": 0.4, "rewound": 0.3, "resting": 0.1, "anywhere": 0.2}
BONUS_WIDTH = 0.1  # in the sum of the links' 1 - cosine
END_EVERY = 8  # episodes end only every so many steps, since restarting many envs costs little more than one
NOTE_FALLS_EVERY = 4  # steps


def _check_shares(shares: Mapping[str, float]) -> None:
    if not isinstance(shares, Mapping):
        raise TypeError(f"shares must be a dict with a share for some of {KINDS}, got {shares!r}")
    for kind, share in shares.items():
        check_choice("each kind in shares", kind, KINDS)
        check_number(f"shares[{kind!r}]", share, low=0)
    check_positive("the sum of shares", sum(shares.values()))


def _check_drill_spreads(drill_spreads: tuple[float, float]) -> None:
    least, most = drill_spreads
    check_positive("the least of drill_spreads", least)
    check_number("the most of drill_spreads", most, low=least)


def _hold_actions(batch: PendulumVectorEnv, seconds: float) -> None:
    """Repeat each action for `seconds`, unless the user or the task's class has chosen a repeat."""
    task = batch.task_as_given
    if "action_repeat" in batch.given_arguments or task.action_repeat != 1:
        return
    if "duration" not in batch.given_arguments and batch.duration != task.duration:
        batch.duration = NO_LIMIT  # the user's `max_episode_steps` stays the only limit
    batch.action_repeat = max(1, round(seconds / task.dt))
    # `duration` counts steps of `dt`, so at a finer one the env would cut the episodes short.
    times_finer = int(type(task).dt / task.dt)
    if times_finer > 1:
        batch.duration = task.duration * min(times_finer, batch.action_repeat)


class SwingUpTraining(NativeWrapper):
    """Short episodes from a curriculum of starts, and a reward for being at the goal and still.

    It works with any SB3 algorithm. The reward is mostly the product over the links of `(1 + cos) / 2`,
    measured from each link's goal. The returns in the infos stay the env's.

    :param venv: what `make_vec_env` gives for a cart-pole, a chain or a Furuta pendulum, with the default
        `observation="angles"`
    :param shares: of the episodes, by kind of start. A `"drill"` starts near the goal, and lasts a fifth of
        `episode_steps`; until a goal can be held, nearly all its episodes are drills. A `"rewound"` one
        starts where an earlier one fell from the goal, with the speeds reversed, and lasts half. A
        `"resting"` one starts hanging, or at any equilibrium if the env has goals. The rest start
        `"anywhere"`
    :param episode_steps: the calls of `step` in a whole episode; at least 40
    :param bonus: the height of a narrow peak of reward on the goal
    :param spin_cost: how fast the reward shrinks with the spins, relative to `observation_ranges`
    :param base_cost: likewise, with the distance of the cart or the arm from the middle
    :param failure_cost: the penalty for leaving the track
    :param hold_seconds: sets the batch's `action_repeat` to last this long, so that the discount and the
        episodes' lengths suit any `dt`. An `action_repeat` that you gave or assigned stays, even 1. None
        leaves the batch as it is
    :param drill_spreads: the least and the most spread of a drill's angles around the goal, in rad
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
        _check_shares(shares)
        check_count("episode_steps", episode_steps, low=round(END_EVERY / LENGTHS[DRILL]))
        check_number("bonus", bonus, low=0)
        check_number("spin_cost", spin_cost, low=0)
        check_number("base_cost", base_cost, low=0)
        check_number("failure_cost", failure_cost, low=0)
        _check_drill_spreads(drill_spreads)

        self.layout = Layout.of(venv.observation_space)
        self.shares = shares
        self.episode_steps = episode_steps
        self.bonus = bonus
        self.spin_cost = spin_cost
        self.base_cost = base_cost
        self.failure_cost = failure_cost
        self.drill_spreads = drill_spreads
        self._rng = np.random.default_rng()

        if hold_seconds is not None:
            check_positive("hold_seconds", hold_seconds)
            _hold_actions(self.venv.batch, hold_seconds)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._rng = np.random.default_rng(None if seed is None else [seed, 1])  # not the agent's stream
        return self.venv.seed(seed)

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        if options and any(options):
            raise ValueError("SwingUpTraining draws the starts itself, so it takes no reset options")

    def reset(self) -> np.ndarray:
        self.venv.reset()
        self._scales = np.asarray(self.venv.batch.observation_ranges, np.float32)[:, 1]
        self.curriculum = Curriculum(
            self.layout, self._scales, self.shares, self.num_envs, self._rng, self.drill_spreads
        )
        self._clock = 0  # steps since the reset
        self._deadlines = np.zeros(self.num_envs, int)  # by that clock, when each episode ends
        observations = self._restart(np.arange(self.num_envs))
        # The first episodes are cut at random, so that the envs do not all end together.
        self._deadlines = END_EVERY * (1 + self._rng.integers(self._deadlines // END_EVERY))
        return observations

    def advance(self, actions: np.ndarray) -> Outcome:
        observations, _, failed, truncated, info = self.venv.advance(actions)
        self._clock += 1
        if self.layout.has_base:  # the cart-pole would go on beyond its track
            failed = failed | (np.abs(observations[:, 0]) > self._scales[0])
        if self._clock % NOTE_FALLS_EVERY == 1:
            just_started = info["step"] <= LENGTHS[DRILL] * self.episode_steps
            self.curriculum.note_falls(just_started.nonzero()[0], observations)
        rewards = self.rewards(observations)
        rewards[failed] = -self.failure_cost
        truncated = truncated | (self._deadlines <= self._clock)
        return Outcome(observations, rewards, failed, truncated, info)

    def next_episodes(self, envs: np.ndarray, final_observations: np.ndarray) -> np.ndarray:
        self.curriculum.note_ends(envs, final_observations)
        return self._restart(envs)

    def rewards(self, observations: np.ndarray) -> np.ndarray:
        """The reward that training gets in each env, unless it has failed.

        :param observations: a row for each env
        """
        layout = self.layout
        rows = np.ascontiguousarray(observations.T)  # one for each observed value: long rows are fast
        alignments = layout.alignments(rows)
        heights = 0.5 + 0.5 * alignments
        # The product pays only for all links together; the mean gives a slope where the product is flat.
        reward = 0.8 * heights.prod(axis=0) + 0.2 * heights.mean(axis=0)
        reward += self.bonus * np.exp((alignments - 1).sum(axis=0) / BONUS_WIDTH)

        relative_spins = rows[layout.spins] / self._scales[layout.spins, None]
        cost = self.spin_cost * np.abs(relative_spins).sum(axis=0)
        if layout.has_base:
            cost += self.base_cost * np.square(rows[0] / self._scales[0])
        return reward * np.exp(-cost)

    def _restart(self, envs: np.ndarray) -> np.ndarray:
        starts, lengths = self.curriculum.start(envs)
        ends = self._clock + np.rint(lengths * self.episode_steps)
        self._deadlines[envs] = ends // END_EVERY * END_EVERY
        states = starts[:, : self.layout.goals.start]
        goals = starts[:, self.layout.goals] if self.layout.has_goals else None
        return self.venv.restart(envs, states, goals)
