"""Finds the inputs' ranges and periods from random play.

Random play is a poor guide by itself: a cart rolls 90 m down a track that matters for 2.4. So on our envs,
each observed value is traced back through the wrappers to the env's own, whose range is published.
"""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.ngnet.basis import CLAMP
from agents.ngnet.ranges import Inputs

MARGIN = 1.2  # a learned policy goes further than a random one
MATCH_ERROR, COPY_ERROR = 0.05, 1e-3  # shares of a variance; a match may be noisy or late, a copy is exact
INLIERS = 0.9  # the share of steps that a rule must hold on: frames are padded, and angles wrap
FEWEST_POINTS = 10


def shows_own_observations(env: VecEnv) -> bool:
    """Ours do, unless they show pixels."""
    names = ("task", "state", "observation_ranges", "observation_periodic")
    return all(env.has_attr(name) and env.get_attr(name, [0])[0] is not None for name in names)


def own_observations(env: VecEnv) -> np.ndarray:
    """What each env observes now beneath its wrappers, without noise."""
    task, states = env.get_attr("task", [0])[0], np.array(env.get_attr("state"))
    readings = task.observe(list(states.T), [0.0] * task.sensors) + task.told()
    return np.column_stack(np.broadcast_arrays(*(values for _, values in readings)))


class Line(NamedTuple):
    error: float  # the share of the variance that it leaves
    slope: float = 0.0
    intercept: float = 0.0


def fit_line(x: np.ndarray, y: np.ndarray) -> Line:
    """Least squares, and again without the points that were furthest off."""
    line = Line(np.inf)
    for _ in range(2):
        if len(x) < FEWEST_POINTS or not (np.ptp(x) and np.ptp(y)):
            return Line(np.inf)
        slope = np.mean((x - x.mean()) * (y - y.mean())) / x.var()
        errors = (y - y.mean() - slope * (x - x.mean())) ** 2
        line = Line(errors.mean() / y.var(), slope, y.mean() - slope * x.mean())
        nearest = np.argsort(errors)[: int(INLIERS * len(x))]
        x, y = x[nearest], y[nearest]
    return line


class Match(NamedTuple):
    error: float
    channel: int  # of the env's own observation
    range: np.ndarray  # the channel's, in the units of what was matched with it


def best_match(values: np.ndarray, own: np.ndarray, ranges: np.ndarray, periodic: np.ndarray) -> Match | None:
    """The channel of `own` that `values` are a rescaling of, if any."""
    matches = []
    for channel, (low, high) in enumerate(ranges):
        middle, span = (low + high) / 2, high - low
        # An angle may be cut where the env cuts it, or half a turn from there.
        for start in (low, middle) if periodic[channel] else (low,):
            source = (own[:, channel] - start) % span + start if periodic[channel] else own[:, channel]
            near = np.abs(source - start - span / 2) <= CLAMP * span / 2  # further out, a wrapper may clip
            line = fit_line(source[near], values[near])
            ends = line.slope * np.array([start, start + span]) + line.intercept
            matches.append(Match(line.error, channel, np.sort(ends)))
    best = min(matches, key=lambda match: match.error)
    return best if best.error < MATCH_ERROR else None


def wraps_around(values: np.ndarray, changes: np.ndarray) -> bool:
    """Whether it moves smoothly, but for jumps from one end of its range to the other, both ways."""
    shares = changes / (np.ptp(values) or 1.0)
    jumps = shares[np.abs(shares) > 0.25]
    moves = np.mean(shares != 0) > INLIERS  # a switch does not
    return bool(moves and (jumps > 0).any() and (jumps < 0).any() and (np.abs(jumps) > 0.75).all())


def is_clock(changes: np.ndarray) -> bool:
    tick = np.median(changes)
    return bool(np.mean(np.abs(changes - tick) < 0.01 * abs(tick)) > INLIERS)


def estimate_ranges(observations: np.ndarray, space: Any) -> np.ndarray:
    low, high = np.quantile(observations, [0.002, 0.998], axis=0)
    middle, half = (low + high) / 2, MARGIN * (high - low) / 2
    half[half < 1e-9] = 1.0  # it has not moved yet
    honest = (low >= space.low.ravel()) & (high <= space.high.ravel())  # a wrapper may keep an old space
    low = np.where(honest, np.maximum(middle - half, space.low.ravel()), middle - half)
    high = np.where(honest, np.minimum(middle + half, space.high.ravel()), middle + half)
    return np.stack([low, np.where(high > low, high, low + 1)], axis=1)


def _published(env: VecEnv) -> tuple[np.ndarray, np.ndarray]:
    ranges, periodic = (env.get_attr(f"observation_{name}", [0])[0] for name in ("ranges", "periodic"))
    return np.array(ranges, float), np.array(periodic, bool)


class WarmUp:
    """What random play has shown so far. `periodic` is the user's choice, if there is one."""

    def __init__(self, periodic: Any) -> None:
        self.steps, self._periodic = 0, periodic
        self._segments: list[np.ndarray] = []
        self._seen: list[np.ndarray] = []  # and at the same steps,
        self._own: list[np.ndarray] = []  # the env's own observations
        self._unchanged = True

    def add_segment(self, observations: np.ndarray) -> None:
        self._segments.append(observations.astype(np.float64))
        self.steps += len(observations) - 1

    def add_pairs(self, seen: np.ndarray, own: np.ndarray) -> None:
        self._seen.append(seen.astype(np.float64))
        self._own.append(own)
        self._unchanged = self._unchanged and seen.shape == own.shape and np.allclose(seen, own, atol=1e-5)

    def unchanged_inputs(self, env: VecEnv) -> Inputs | None:
        """The published ones, if the wrappers have left every observation as it was."""
        if not (self._own and self._unchanged):
            return None
        ranges, periodic = _published(env)
        return self._inputs(ranges, periodic, np.arange(len(ranges)))

    def found_inputs(self, env: VecEnv, use_all: bool) -> Inputs:
        before = np.concatenate([segment[:-1] for segment in self._segments])
        after = np.concatenate([segment[1:] for segment in self._segments])
        ranges, used = estimate_ranges(after, env.observation_space), np.arange(after.shape[1])
        periodic = np.array([wraps_around(after[:, i], after[:, i] - before[:, i]) for i in used])
        ranges[periodic] = np.stack([after.min(axis=0), after.max(axis=0)], axis=1)[periodic]
        if self._own:
            own, (own_ranges, own_periodic) = np.concatenate(self._own), _published(env)
            seen = np.concatenate(self._seen).T
            found = [best_match(values, own, own_ranges, own_periodic) for values in seen]
            matches = {place: match for place, match in enumerate(found) if match}
            for place, match in matches.items():
                ranges[place], periodic[place] = match.range, own_periodic[match.channel]
            if not use_all and len({match.channel for match in matches.values()}) == len(own_ranges):
                used = np.setdiff1d(used, _redundant(matches, before, after))
        return self._inputs(ranges, periodic, used)

    def _inputs(self, ranges: np.ndarray, periodic: np.ndarray, used: np.ndarray) -> Inputs:
        return Inputs(ranges, periodic if self._periodic is None else np.array(self._periodic), used)


def _redundant(matches: dict[int, Match], before: np.ndarray, after: np.ndarray) -> list[int]:
    """What adds nothing to the whole of the env's own observation: its older frames, and clocks.

    Anything else that a wrapper adds, such as a goal, may matter and is kept.
    """
    worst_first = sorted(matches, key=lambda place: -matches[place].error)
    best = {matches[place].channel: place for place in worst_first}
    copies, others = list(matches), set(range(after.shape[1])) - set(matches)
    for source in copies:  # it grows, by each value that is one of these a step ago
        older = {place for place in others if fit_line(before[:, source], after[:, place]).error < COPY_ERROR}
        copies += sorted(older)
        others -= older
    clocks = [place for place in others if is_clock(after[:, place] - before[:, place])]
    return [place for place in copies + clocks if place not in best.values()]
