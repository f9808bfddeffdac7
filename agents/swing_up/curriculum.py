"""Where the training episodes of a swing-up start, and how long they last.

A *drill* starts near the goal. Until a goal can be held, nearly all its episodes are drills; otherwise the
policy settles for swinging through it. A *rewound* episode starts where an earlier one was as it fell from
that goal, with the speeds reversed: a pendulum's motion runs backwards as well, so the goal is within reach.
The rest start *resting* at an equilibrium, or *anywhere*.
"""

import math
from collections.abc import Mapping

import numpy as np

from agents.swing_up.features import Layout
from pendulum_envs.tasks.goals import ANYWHERE_BASE, ANYWHERE_SPIN

KINDS = ("drill", "rewound", "resting", "anywhere")
DRILL, REWOUND, RESTING, ANYWHERE = range(len(KINDS))
LENGTHS = np.array([0.2, 0.5, 1.0, 1.0])  # of each kind, as shares of a whole episode
DRAWN_AT_ONCE = 1024  # starts; drawing many costs little more than drawing one

# Starts anywhere have the spins of the env's `starts="anywhere"`, and about its limits for a cart or an arm.
ANYWHERE_TRACK_SHARE = 0.45  # of the way from the middle to the end
ANYWHERE_BASE_SPEED = 1.1 * ANYWHERE_BASE

# Spreads of the angles around an equilibrium, in rad.
DRILL_SPREADS = (0.005, 0.5)  # every scale between is as likely, so some drills are always just within reach
RESTING_SPREAD = 0.04
ORIGIN_SPREAD = 0.15  # an episode that starts this near an equilibrium counts as starting at it

AT_GOAL = 0.9  # each link's cosine
EASY = 4  # drills within this many times the least spread tell whether a goal can be held
HELD = 0.5  # the share of easy drills that must succeed
DRILLS_UNTIL_HELD = 0.98  # the share of a goal's episodes that are turned into drills until then
SCORE_RATE = 0.02  # one episode's weight in a running share of successes

FALLS_KEPT = 4096
FALL_TRACK_SHARE = 0.8  # a fall that is nearer the end of the track is not kept


def _update_scores(scores: np.ndarray, goals: np.ndarray, successes: np.ndarray) -> None:
    """Move each goal's running share of successes towards that of these episodes."""
    episodes = np.bincount(goals, minlength=len(scores))
    succeeded = np.bincount(goals, successes, minlength=len(scores))
    rates = 1 - (1 - SCORE_RATE) ** episodes
    scores += rates * (succeeded / np.maximum(episodes, 1) - scores)


class Curriculum:
    """Draws the starts, and follows how well each goal is held and reached.

    States are laid out as observations are. An equilibrium has +1 for each link that is up, and -1 for each
    that hangs. A goal is an equilibrium, and its number has a binary 1 for each link that is up.

    :param layout: of the observations
    :param scales: the upper end of each observed value's published range
    :param shares: of the episodes, by the names in `KINDS`
    :param n_envs: how many episodes run at once
    :param rng: for the starts
    :param drill_spreads: the least and the most spread of a drill
    """

    def __init__(
        self,
        layout: Layout,
        scales: np.ndarray,
        shares: Mapping[str, float],
        n_envs: int,
        rng: np.random.Generator,
        drill_spreads: tuple[float, float] = DRILL_SPREADS,
    ) -> None:
        self.layout = layout
        self._scales = scales
        self._shares = np.array([shares.get(kind, 0.0) for kind in KINDS]) / sum(shares.values())
        self._rng = rng
        self._drill_spreads = drill_spreads

        n_goals = 2**layout.links if layout.has_goals else 1
        self.held = np.zeros(n_goals)  # the running share of easy drills that end at the goal
        self.reached = np.zeros(n_goals)  # the same, of episodes that are no drills
        self._falls = np.empty((0, len(scales)))  # rewound already, the latest first

        episode = [
            ("state", float, len(scales)),
            ("origin", float, (layout.links,)),  # the goal that it starts at; all 0 if none
            ("kind", int),
            ("easy", bool),
        ]
        self._waiting = np.zeros(0, episode)
        self._running = np.zeros(n_envs, episode)

    def start(self, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A state for each of `envs`, and the episode's length as a share of a whole one."""
        count = len(envs)
        if len(self._waiting) < count:
            self._waiting = self._draw(max(count, DRAWN_AT_ONCE))
        episodes = self._waiting[:count]
        self._waiting = self._waiting[count:]
        self._running[envs] = episodes
        return episodes["state"], LENGTHS[episodes["kind"]]

    def note_ends(self, envs: np.ndarray, final_observations: np.ndarray) -> None:
        """Count the episodes that have ended in `envs` towards their goals' scores."""
        episodes = self._running[envs]
        goals = self._goal_numbers(final_observations)
        successes = self._worst_alignments(final_observations) > AT_GOAL
        easy = episodes["easy"]
        _update_scores(self.held, goals[easy], successes[easy])
        no_drill = episodes["kind"] != DRILL
        _update_scores(self.reached, goals[no_drill], successes[no_drill])

    def note_falls(self, envs: np.ndarray, observations: np.ndarray) -> None:
        """Keep, rewound, the states of those `envs` that have left the goal that they started at."""
        layout = self.layout
        started_at_a_goal = self._running["origin"][envs, 0] != 0
        envs = envs[started_at_a_goal]
        states = observations[envs]
        states[:, 1 : layout.goals.start : 2] *= -1  # the speeds
        if layout.has_goals:
            states[:, layout.goals] = self._running["origin"][envs]
        fallen = self._worst_alignments(states) < AT_GOAL
        if layout.has_base:
            fallen &= np.abs(states[:, 0]) < FALL_TRACK_SHARE * self._scales[0]
        self._falls = np.concatenate([states[fallen], self._falls[:FALLS_KEPT]])

    def _worst_alignments(self, states: np.ndarray) -> np.ndarray:
        """For each state, the cosine of the link that is furthest from its goal."""
        return self.layout.alignments(states.T).min(axis=0)

    def _goal_numbers(self, states: np.ndarray) -> np.ndarray:
        up = states[:, self.layout.goals] > 0
        return up @ 2 ** np.arange(up.shape[1])

    def _draw(self, count: int) -> np.ndarray:
        """New episodes."""
        layout = self.layout
        goal_numbers = self._draw_goal_numbers(count)
        kinds = self._draw_kinds(goal_numbers)
        drills = kinds == DRILL
        resting = kinds == RESTING
        episodes = np.zeros(count, self._running.dtype)
        states = episodes["state"]

        if layout.has_goals:
            bits = (goal_numbers[:, None] >> np.arange(layout.links)) & 1
            goals = 2.0 * bits - 1
            resting_at = self._rng.choice([-1.0, 1.0], goals.shape)
            states[:, layout.goals] = goals
        else:
            goals = np.ones((count, layout.links))
            resting_at = -goals
        origins = np.where(drills[:, None], goals, resting_at)

        least, most = np.log(self._drill_spreads)
        spreads = np.where(drills, np.exp(self._rng.uniform(least, most, count)), RESTING_SPREAD)
        near_origins = self._around(origins, spreads[:, None])
        anywhere = self._anywhere(count)
        states[:, : layout.goals.start] = np.where((drills | resting)[:, None], near_origins, anywhere)
        self._rewind(states, goal_numbers, kinds == REWOUND)

        at_a_goal = (drills & (spreads < ORIGIN_SPREAD)) | (resting & layout.has_goals)
        episodes["origin"] = origins * at_a_goal[:, None]
        episodes["kind"] = kinds
        episodes["easy"] = drills & (spreads < EASY * self._drill_spreads[0])
        return episodes

    def _draw_goal_numbers(self, count: int) -> np.ndarray:
        weights = 1.2 - self.reached  # the goals that are reached least come most often
        return self._rng.choice(len(weights), count, p=weights / weights.sum())

    def _draw_kinds(self, goal_numbers: np.ndarray) -> np.ndarray:
        count = len(goal_numbers)
        kinds = self._rng.choice(len(KINDS), count, p=self._shares)
        if self._shares[DRILL]:
            not_held = self.held[goal_numbers] < HELD
            kinds[not_held & (self._rng.random(count) < DRILLS_UNTIL_HELD)] = DRILL
        return kinds

    def _anywhere(self, count: int) -> np.ndarray:
        limits = [math.pi, ANYWHERE_SPIN] * self.layout.links
        if self.layout.has_base:
            limits = [ANYWHERE_TRACK_SHARE * self._scales[0], ANYWHERE_BASE_SPEED, *limits]
        highs = np.array(limits)
        return self._rng.uniform(-highs, highs, (count, len(highs)))

    def _around(self, equilibria: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """States near these equilibria. With a small spread, the base too stays nearer the middle."""
        layout = self.layout
        states = self._anywhere(len(spreads)) * np.minimum(0.3 + 3 * spreads, 1)
        angles, spins = spreads * self._rng.normal(size=(2, *equilibria.shape))
        states[:, layout.angles] = np.where(equilibria > 0, 0.0, math.pi) + angles
        states[:, layout.spins] = spins * self._scales[layout.spins] / 6
        return states

    def _rewind(self, states: np.ndarray, goal_numbers: np.ndarray, chosen: np.ndarray) -> None:
        """Replace the `chosen` states by falls from their goals, where there are any."""
        fell_from = self._goal_numbers(self._falls)
        for goal in np.unique(fell_from):
            rows = chosen & (goal_numbers == goal)
            states[rows] = self._rng.choice(self._falls[fell_from == goal], rows.sum())
