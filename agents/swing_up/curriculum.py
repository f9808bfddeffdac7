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

KINDS = ("drill", "rewound", "resting", "anywhere")
DRILL, REWOUND, RESTING, ANYWHERE = range(len(KINDS))
LENGTHS = np.array([0.2, 0.5, 1.0, 1.0])  # as shares of a whole episode
DRAWN_AT_ONCE, FALLS_KEPT = 1024, 4096

# In rad. Every scale of spread is as likely as any other, so some drills are always just within reach.
DRILL_SPREADS, RESTING_SPREAD = (0.005, 0.5), 0.04
EASY = 4  # drills within this many times the least spread tell whether a goal can be held
ORIGIN_SPREAD = 0.15  # an episode that starts this near an equilibrium counts as starting at it
AT_GOAL = 0.9  # each link's cosine
HELD, SCORE_RATE = 0.5, 0.02  # the share of easy drills that must succeed, and one episode's weight in it


def _follow(scores: np.ndarray, goals: np.ndarray, successes: np.ndarray) -> None:
    """Update each goal's running share of successes."""
    counts, totals = (np.bincount(goals, weights, len(scores)) for weights in (None, successes))
    scores += (1 - (1 - SCORE_RATE) ** counts) * (totals / np.maximum(counts, 1) - scores)


class Curriculum:
    """States are laid out as observations are. A goal's number has a binary 1 for each link that is up."""

    def __init__(
        self,
        layout: Layout,
        usual: np.ndarray,
        shares: Mapping[str, float],
        n_envs: int,
        rng: np.random.Generator,
        drill_spreads: tuple[float, float] = DRILL_SPREADS,
    ) -> None:
        self._drill_spreads = drill_spreads
        self.layout, self._usual, self._rng = layout, usual, rng
        self._shares = np.array([shares.get(kind, 0.0) for kind in KINDS]) / sum(shares.values())
        self.held, self.reached = np.zeros((2, 2**layout.links if layout.has_goals else 1))
        self._falls = np.empty((0, len(usual)))
        fields = [
            ("state", float, len(usual)),
            ("origin", float, (layout.links,)),
            ("kind", int),
            ("easy", bool),
        ]
        self._waiting, self._running = np.zeros(0, fields), np.zeros(n_envs, fields)

    def start(self, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A state for each of `envs`, and the episode's length as a share of a whole one."""
        if len(self._waiting) < len(envs):
            self._waiting = self._draw(max(len(envs), DRAWN_AT_ONCE))
        episodes, self._waiting = self._waiting[: len(envs)], self._waiting[len(envs) :]
        self._running[envs] = episodes
        return episodes["state"], LENGTHS[episodes["kind"]]

    def note_ends(self, envs: np.ndarray, finals: np.ndarray) -> None:
        goals, episodes = self._goal_numbers(finals), self._running[envs]
        successes = self.layout.alignments(finals.T).min(axis=0) > AT_GOAL
        for scores, counted in ((self.held, episodes["easy"]), (self.reached, episodes["kind"] != DRILL)):
            _follow(scores, goals[counted], successes[counted])

    def note_falls(self, envs: np.ndarray, observations: np.ndarray) -> None:
        """Keep, rewound, the states of those `envs` that have left the goal that they started at."""
        layout, envs = self.layout, envs[self._running["origin"][envs, 0] != 0]
        states = observations[envs]
        states[:, 1 : layout.goals.start : 2] *= -1
        if layout.has_goals:
            states[:, layout.goals] = self._running["origin"][envs]
        fallen = layout.alignments(states.T).min(axis=0) < AT_GOAL
        if layout.has_base:
            fallen &= np.abs(states[:, 0]) < 0.8 * self._usual[0]
        self._falls = np.concatenate([states[fallen], self._falls[:FALLS_KEPT]])

    def _goal_numbers(self, states: np.ndarray) -> np.ndarray:
        up = states[:, self.layout.goals] > 0
        return up @ 2 ** np.arange(up.shape[1])

    def _draw(self, count: int) -> np.ndarray:
        rng, layout, episodes = self._rng, self.layout, np.zeros(count, self._running.dtype)
        weights = 1.2 - self.reached  # the goals that are reached least come most often
        numbers = rng.choice(len(weights), count, p=weights / weights.sum())
        kinds = rng.choice(len(KINDS), count, p=self._shares)
        if self._shares[DRILL]:
            kinds[(self.held[numbers] < HELD) & (rng.random(count) < 0.98)] = DRILL
        goals, equilibria = np.ones((count, layout.links)), -np.ones((count, layout.links))
        if layout.has_goals:
            goals = 2.0 * (numbers[:, None] >> np.arange(layout.links) & 1) - 1
            equilibria = rng.choice([-1.0, 1.0], goals.shape)
            episodes["state"][:, layout.goals] = goals
        drills, resting, (low, high) = kinds == DRILL, kinds == RESTING, np.log(self._drill_spreads)
        origins = np.where(drills[:, None], goals, equilibria)
        spreads = np.where(drills, np.exp(rng.uniform(low, high, count)), RESTING_SPREAD)
        episodes["state"][:, : layout.goals.start] = np.where(
            (drills | resting)[:, None], self._around(origins, spreads[:, None]), self._anywhere(count)
        )
        self._rewind(episodes["state"], numbers, kinds == REWOUND)
        at_a_goal = (drills & (spreads < ORIGIN_SPREAD)) | (resting & layout.has_goals)
        episodes["origin"], episodes["kind"] = origins * at_a_goal[:, None], kinds
        episodes["easy"] = drills & (spreads < EASY * self._drill_spreads[0])
        return episodes

    def _anywhere(self, count: int) -> np.ndarray:
        base = [0.45 * self._usual[0], 1.1] if self.layout.has_base else []
        limits = np.array(base + [math.pi, 3.0] * self.layout.links)
        return self._rng.uniform(-limits, limits, (count, len(limits)))

    def _around(self, equilibria: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        layout, states = self.layout, self._anywhere(len(spreads)) * np.minimum(0.3 + 3 * spreads, 1)
        angles, spins = spreads * self._rng.normal(size=(2, *equilibria.shape))
        states[:, layout.angles] = np.where(equilibria > 0, 0.0, math.pi) + angles
        states[:, layout.spins] = spins * self._usual[layout.spins] / 6
        return states

    def _rewind(self, states: np.ndarray, goals: np.ndarray, chosen: np.ndarray) -> None:
        """Replace the `chosen` states by falls from their goals, where there are any."""
        fell_from = self._goal_numbers(self._falls)
        for goal in np.unique(fell_from):
            rows = chosen & (goals == goal)
            states[rows] = self._rng.choice(self._falls[fell_from == goal], rows.sum())
