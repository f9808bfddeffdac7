"""Finds the inputs' ranges and periods from random play.

Random play is a poor guide by itself: a cart rolls 90 m down a track that matters for 2.4. So on our envs,
each observed value is traced back through the wrappers to the env's own, whose range is published.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from agents.ngnet.basis import CLAMP
from agents.ngnet.ranges import Inputs

MARGIN = 1.2  # a learned policy goes further than a random one
MATCH_ERROR = 0.05  # the share of its variance that a match may leave unexplained: it may be noisy or late
COPY_ERROR = 1e-3  # the same for an exact copy
INLIERS = 0.9  # the share of steps that a rule must hold on: frames are padded, and angles wrap
FEWEST_POINTS = 10  # to fit a line to


def shows_bare_observations(env: VecEnv) -> bool:
    """Whether `bare_observations` can read this env. It can read ours, unless they show pixels."""
    names = ("task", "state", "observation_ranges", "observation_periodic")
    return all(env.has_attr(name) and env.get_attr(name, [0])[0] is not None for name in names)


def bare_observations(env: VecEnv) -> np.ndarray:
    """What each env observes now beneath its wrappers, without noise."""
    task = env.get_attr("task", [0])[0]
    states = np.array(env.get_attr("state"))
    no_noise = [0.0] * task.sensors
    readings = task.observe(list(states.T), no_noise) + task.exact_readings()
    columns = [values for _, values in readings]
    return np.column_stack(np.broadcast_arrays(*columns))


def _bare_inputs(env: VecEnv) -> tuple[np.ndarray, np.ndarray]:
    """The ranges of the bare observations, and which are periodic."""
    ranges = env.get_attr("observation_ranges", [0])[0]
    periodic = env.get_attr("observation_periodic", [0])[0]
    return np.array(ranges, float), np.array(periodic, bool)


class Line(NamedTuple):
    error: float  # the share of the variance that it leaves unexplained
    slope: float = 0.0
    intercept: float = 0.0


def fit_line(x: np.ndarray, y: np.ndarray) -> Line:
    """Least squares, and again without the points that were furthest off."""
    line = Line(np.inf)
    for _ in range(2):
        if len(x) < FEWEST_POINTS or np.ptp(x) == 0 or np.ptp(y) == 0:
            return Line(np.inf)
        slope = np.mean((x - x.mean()) * (y - y.mean())) / x.var()
        intercept = y.mean() - slope * x.mean()
        errors = (y - y.mean() - slope * (x - x.mean())) ** 2
        line = Line(errors.mean() / y.var(), slope, intercept)
        nearest = np.argsort(errors)[: int(INLIERS * len(x))]
        x = x[nearest]
        y = y[nearest]
    return line


class Match(NamedTuple):
    """An observed value that is a rescaling of one of the bare observation's."""

    error: float
    channel: int  # its place in the bare observation
    range: np.ndarray  # the channel's range, in the units of the observed value


def best_match(
    values: np.ndarray, bare: np.ndarray, ranges: np.ndarray, periodic: np.ndarray
) -> Match | None:
    """The channel of `bare` that `values` are a rescaling of, if any."""
    matches = []
    for channel, (low, high) in enumerate(ranges):
        middle = (low + high) / 2
        span = high - low
        # An angle may be cut where the env cuts it, or half a turn from there.
        starts = [low, middle] if periodic[channel] else [low]
        for start in starts:
            source = bare[:, channel]
            if periodic[channel]:
                source = (source - start) % span + start
            near = np.abs(source - start - span / 2) <= CLAMP * span / 2  # further out, a wrapper may clip
            line = fit_line(source[near], values[near])
            ends = line.slope * np.array([start, start + span]) + line.intercept
            matches.append(Match(line.error, channel, np.sort(ends)))
    best = min(matches, key=lambda match: match.error)
    return best if best.error < MATCH_ERROR else None


def wraps_around(values: np.ndarray, changes: np.ndarray) -> bool:
    """Whether a value moves smoothly, but for jumps from one end of its range to the other, both ways."""
    shares = changes / (np.ptp(values) or 1.0)
    jumps = shares[np.abs(shares) > 0.25]
    keeps_moving = np.mean(shares != 0) > INLIERS  # a switch does not
    jumps_both_ways = (jumps > 0).any() and (jumps < 0).any()
    jumps_end_to_end = (np.abs(jumps) > 0.75).all()
    return bool(keeps_moving and jumps_both_ways and jumps_end_to_end)


def is_clock(changes: np.ndarray) -> bool:
    """Whether a value changes by the same amount at nearly every step."""
    tick = np.median(changes)
    return bool(np.mean(np.abs(changes - tick) < 0.01 * abs(tick)) > INLIERS)


def estimate_ranges(observations: np.ndarray, space: spaces.Box) -> np.ndarray:
    """The range that each value was seen in, with a margin, but within the space's bounds."""
    low, high = np.quantile(observations, [0.002, 0.998], axis=0)
    middle = (low + high) / 2
    half = MARGIN * (high - low) / 2
    half[half < 1e-9] = 1.0  # it has not moved yet
    bounds_hold = (low >= space.low.ravel()) & (high <= space.high.ravel())  # a wrapper may keep an old space
    low = np.where(bounds_hold, np.maximum(middle - half, space.low.ravel()), middle - half)
    high = np.where(bounds_hold, np.minimum(middle + half, space.high.ravel()), middle + half)
    high = np.where(high > low, high, low + 1)
    return np.stack([low, high], axis=1)


class WarmUp:
    """What random play has shown so far. A model that is saved during it stores these attributes.

    :param periodic: the user's choice of the periodic inputs, or None to find them
    """

    def __init__(self, periodic: Sequence[bool] | np.ndarray | None) -> None:
        self.steps = 0
        self._periodic = periodic
        self._segments: list[np.ndarray] = []  # the observations of each
        self._seen: list[np.ndarray] = []  # at each step, the observations through the wrappers
        self._own: list[np.ndarray] = []  # at the same steps, the bare observations
        self._unchanged = True  # whether those two have always been the same

    def add_segment(self, observations: np.ndarray) -> None:
        self._segments.append(observations.astype(np.float64))
        self.steps += len(observations) - 1

    def add_pairs(self, seen: np.ndarray, bare: np.ndarray) -> None:
        """Note one step's observations, through the wrappers and beneath them."""
        self._seen.append(seen.astype(np.float64))
        self._own.append(bare)
        if self._unchanged:
            self._unchanged = seen.shape == bare.shape and np.allclose(seen, bare, atol=1e-5)

    def unchanged_inputs(self, env: VecEnv) -> Inputs | None:
        """The inputs that the env publishes, if the wrappers have left every observation as it was."""
        if not (self._own and self._unchanged):
            return None
        ranges, periodic = _bare_inputs(env)
        return self._inputs(ranges, periodic, np.arange(len(ranges)))

    def found_inputs(self, env: VecEnv, use_all: bool) -> Inputs:
        """The inputs as far as the play tells them. Unless `use_all`, redundant values are left out."""
        before = np.concatenate([segment[:-1] for segment in self._segments])
        after = np.concatenate([segment[1:] for segment in self._segments])
        used = np.arange(after.shape[1])
        ranges = estimate_ranges(after, cast(spaces.Box, env.observation_space))
        periodic = np.array([wraps_around(after[:, i], after[:, i] - before[:, i]) for i in used])
        extremes = np.stack([after.min(axis=0), after.max(axis=0)], axis=1)
        ranges[periodic] = extremes[periodic]  # a period has no margin
        if not self._own:
            return self._inputs(ranges, periodic, used)

        bare_ranges, bare_periodic = _bare_inputs(env)
        matches = self._matches(bare_ranges, bare_periodic)
        for place, match in matches.items():
            ranges[place] = match.range
            periodic[place] = bare_periodic[match.channel]
        matched_channels = {match.channel for match in matches.values()}
        if not use_all and len(matched_channels) == len(bare_ranges):
            used = np.setdiff1d(used, _redundant(matches, before, after))
        return self._inputs(ranges, periodic, used)

    def _matches(self, bare_ranges: np.ndarray, bare_periodic: np.ndarray) -> dict[int, Match]:
        """The match of each observed value that has one, by its place."""
        bare = np.concatenate(self._own)
        seen = np.concatenate(self._seen)
        matches = {}
        for place, values in enumerate(seen.T):
            match = best_match(values, bare, bare_ranges, bare_periodic)
            if match is not None:
                matches[place] = match
        return matches

    def _inputs(self, ranges: np.ndarray, periodic: np.ndarray, used: np.ndarray) -> Inputs:
        if self._periodic is not None:
            periodic = np.array(self._periodic)
        return Inputs(ranges, periodic, used)


def _redundant(matches: dict[int, Match], before: np.ndarray, after: np.ndarray) -> list[int]:
    """The places that add nothing to a whole bare observation: its older frames, and clocks.

    Anything else that a wrapper adds, such as a goal, may matter and is kept.
    """
    worst_first = sorted(matches, key=lambda place: -matches[place].error)
    best_places = {matches[place].channel: place for place in worst_first}  # a better one overwrites a worse
    copies = list(matches)
    others = set(range(after.shape[1])) - set(matches)
    for source in copies:  # the list grows by each value that is one of these a step ago
        older = {place for place in others if fit_line(before[:, source], after[:, place]).error < COPY_ERROR}
        copies += sorted(older)
        others -= older
    clocks = [place for place in others if is_clock(after[:, place] - before[:, place])]
    return [place for place in copies + clocks if place not in best_places.values()]
