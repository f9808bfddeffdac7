"""Short windows of a log, and how far a model misses them.

An error grows fast along a swing, so the model never follows a whole log. Each window has a start of its own,
which is fitted too: that needs no logged speeds, and keeps one reading's noise out of the whole window.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from agents.identification.logs import Stretch
from pendulum_envs.model import Model

NUDGE = 1e-6  # for slopes by finite differences
START_ITERATIONS = 4
STEP_SHARES = np.array([1, 0.5, 0.2, 0.05, 0])  # a whole step overshoots where dry friction changes its sign
FEWEST_ROWS = 6


@dataclass(frozen=True)
class Windows:
    """Pieces of the logs, all of the same length."""

    readings: np.ndarray  # (windows, rows, encoders)
    commands: np.ndarray  # (windows, lead + rows, motors)
    lead: int  # commands from before a window's first row, which a delay may bring into it
    delay: int
    scales: np.ndarray  # for each encoder, the size of miss that counts as 1

    @classmethod
    def cut(cls, stretches: list[Stretch], rows: int, lead: int, delay: int) -> Self:
        """Windows of `rows` rows, but none in which no encoder moves: it would pass for a perfect fit."""
        readings = []
        commands = []
        for stretch in stretches:
            for first in range(lead, len(stretch.readings) - rows + 1, rows):
                piece = stretch.readings[first : first + rows]
                if np.ptp(piece, axis=0).any():
                    readings.append(piece)
                    commands.append(stretch.commands[first - lead : first + rows])
        if not readings:
            raise ValueError(
                f"the logs have no {lead + rows} rows on end, without a gap, in which the rig moves"
            )
        n_encoders = readings[0].shape[1]
        return cls(np.array(readings), np.array(commands), lead, delay, scales=np.ones(n_encoders))

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, readings=self.readings[chosen], commands=self.commands[chosen])

    def bends(self) -> np.ndarray:
        """For each encoder, how far straight lines miss the windows: the motion that forces must explain."""
        line = np.vander(np.arange(self.readings.shape[1]), 2)
        straight = line @ np.linalg.pinv(line) @ self.readings
        return np.sqrt(np.square(self.readings - straight).mean((0, 1)))

    def misses(self, model: Model, starts: np.ndarray) -> np.ndarray:
        """From starts (..., windows, S), each window's scaled misses: (..., windows, rows * encoders)."""
        first = self.lead - self.delay
        rows = self.readings.shape[1]
        later, _ = model.rollout(starts, self.commands[:, first : first + rows - 1])
        positions = np.concatenate([starts[..., None, ::2], later[..., ::2]], axis=-2)
        return ((positions - self.readings) / self.scales).reshape(*starts.shape[:-1], -1)

    def best_starts(self, model: Model) -> np.ndarray:
        """By Gauss-Newton steps on all windows at once, from a parabola through each one's first readings."""
        parabola = np.vander(model.dt * np.arange(FEWEST_ROWS), 3, increasing=True)
        places_and_speeds = np.linalg.pinv(parabola)[:2] @ self.readings[:, :FEWEST_ROWS]
        starts = places_and_speeds.mT.reshape(len(self.readings), -1)
        for _ in range(START_ITERATIONS):
            misses, slopes = self.slopes_by_start(model, starts)
            tries = starts - STEP_SHARES[:, None, None] * regress(slopes, misses[..., None])[..., 0]
            best = np.square(self.misses(model, tries)).sum(-1).argmin(0)
            starts = tries[best, np.arange(len(best))]
        return starts

    def slopes_by_start(self, model: Model, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The misses, and their slopes along a last axis."""
        nudges = NUDGE * np.eye(1 + model.state_size, model.state_size, k=-1)
        misses = self.misses(model, starts + nudges[:, None])
        return misses[0], np.moveaxis(misses[1:] - misses[0], 0, -1) / NUDGE

    def misfits(self, model: Model) -> np.ndarray:
        """The deviation of the readings from the model, in their own units: (windows, encoders)."""
        misses = self.misses(model, self.best_starts(model)).reshape(self.readings.shape) * self.scales
        return np.sqrt(np.square(misses).sum(1) / (misses.shape[1] - 2))  # a start took two numbers


def regress(slopes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each window, the least-squares solution of `slopes @ solution = targets`."""
    return np.linalg.solve(slopes.mT @ slopes, slopes.mT @ targets)
