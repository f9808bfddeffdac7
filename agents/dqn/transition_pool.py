"""The transitions of many episodes in one gapless array, so that sampling is a single lookup."""

import numpy as np


class TransitionPool:
    """Adding or removing an episode takes time in proportion to its own length."""

    def __init__(self, row: np.dtype) -> None:
        self.size = 0
        self._rows = np.zeros(0, row)
        self._owners = np.zeros((0, 2), np.int64)  # for each row, its episode and its step in that episode
        self._places: dict[int, np.ndarray] = {}  # for each episode, its rows

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self.size]

    def add(self, episode: int, rows: np.ndarray) -> None:
        start, stop = self.size, self.size + len(rows)
        if stop > len(self._rows):
            self._rows, self._owners = np.resize(self._rows, 2 * stop), np.resize(self._owners, (2 * stop, 2))
        self._rows[start:stop] = rows
        self._owners[start:stop, 0], self._owners[start:stop, 1] = episode, np.arange(len(rows))
        self._places[episode], self.size = np.arange(start, stop), stop

    def discard(self, episode: int) -> None:
        """Remove the episode if it is here, filling its gaps with the last rows."""
        if episode not in self._places:
            return
        places = self._places.pop(episode)
        size = self.size - len(places)
        gaps = places[places < size]
        movers = size + np.flatnonzero(self._owners[size : self.size, 0] != episode)
        self._rows[gaps], self._owners[gaps] = self._rows.take(movers), self._owners[movers]
        owners, steps = self._owners[gaps].T
        for owner in np.unique(owners).tolist():
            self._places[owner][steps[owners == owner]] = gaps[owners == owner]
        self.size = size
