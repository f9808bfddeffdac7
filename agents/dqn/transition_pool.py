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
        """Append the transitions of the episode with this number."""
        start = self.size
        stop = start + len(rows)
        if stop > len(self._rows):
            capacity = 2 * stop
            self._rows = np.resize(self._rows, capacity)
            self._owners = np.resize(self._owners, (capacity, 2))
        self._rows[start:stop] = rows
        self._owners[start:stop, 0] = episode
        self._owners[start:stop, 1] = np.arange(len(rows))
        self._places[episode] = np.arange(start, stop)
        self.size = stop

    def discard(self, episode: int) -> None:
        """Remove the episode if it is here, filling its gaps with the last rows."""
        if episode not in self._places:
            return
        places = self._places.pop(episode)
        new_size = self.size - len(places)

        # Other episodes have as many rows past the new end as this one leaves gaps before it.
        gaps = places[places < new_size]
        sources = new_size + np.flatnonzero(self._owners[new_size : self.size, 0] != episode)
        self._rows[gaps] = self._rows.take(sources)
        self._owners[gaps] = self._owners[sources]

        owners, steps = self._owners[gaps].T
        for owner in np.unique(owners).tolist():
            moved = owners == owner
            self._places[owner][steps[moved]] = gaps[moved]
        self.size = new_size
