"""The states that the autoencoder trains on. Which ones to keep is paper 1's open question (section 7.3)."""

import numpy as np

SELECTIONS = ("latest", "reservoir", "coverage", "error")
CELL = 0.25  # the side of a cell for "coverage", in scaled units
COUNTERS = 2**16  # the cells are hashed onto this many


class StateBuffer:
    """Keeps the states of highest priority, each with its lambda-return.

    :param capacity: the most states that it holds
    :param size: the values in a state
    :param selection: which states have priority. `"latest"`: the newest. `"reservoir"`: a uniform sample of
        all that it has seen. `"coverage"`: the first to reach each cell of the state space, then the second,
        and so on. `"error"`: those that the autoencoder reconstructed worst, when it last saw them
    """

    def __init__(self, capacity: int, size: int, selection: str = "latest") -> None:
        self.capacity = capacity
        self.selection = selection
        self._rows = np.zeros((0, size + 1), np.float32)  # a state, and then its return
        self._priorities = np.zeros(0)
        self._seen = 0
        self._cell_counts = np.zeros(COUNTERS if selection == "coverage" else 0, np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def state_size(self) -> int:
        return self._rows.shape[1] - 1

    def add(
        self,
        states: np.ndarray,
        returns: np.ndarray,
        rng: np.random.Generator,
        errors: np.ndarray | None = None,
    ) -> None:
        """Offer these states. `errors`, of their reconstruction, are for the selection "error"."""
        rows = np.column_stack([states, returns]).astype(np.float32)
        if self.selection == "latest":
            priorities = self._seen + np.arange(len(rows), dtype=float)
        elif self.selection == "reservoir":
            priorities = rng.random(len(rows))
        elif self.selection == "coverage":
            priorities = rng.random(len(rows)) - self._arrival_ranks(states)
        else:
            priorities = np.array(errors, float)
        self._seen += len(rows)
        room = self.capacity - len(self)
        if room:
            self._rows = np.concatenate([self._rows, rows[:room]])
            self._priorities = np.concatenate([self._priorities, priorities[:room]])
        if len(rows) > room:
            self._replace_lowest(rows[room:], priorities[room:])

    def _replace_lowest(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        """Of the old and the new rows together, drop as many as are new: those of the lowest priority."""
        count = len(rows)
        dropped = np.argpartition(np.concatenate([self._priorities, priorities]), count - 1)[:count]
        places = dropped[dropped < self.capacity]
        is_kept = np.ones(count, bool)
        is_kept[dropped[dropped >= self.capacity] - self.capacity] = False
        self._rows[places] = rows[is_kept]
        self._priorities[places] = priorities[is_kept]

    def _arrival_ranks(self, states: np.ndarray) -> np.ndarray:
        """How many states reached each one's cell before it."""
        cells = np.floor(np.clip(states, -1.5, 1.5) / CELL).astype(np.int64)
        counters = cells @ (31 ** np.arange(1, states.shape[1] + 1, dtype=np.int64)) % COUNTERS
        ranks = self._cell_counts[counters].astype(float)
        # Add those that came before it among the new states.
        order = np.argsort(counters, kind="stable")
        ranks[order] += np.arange(len(order)) - np.searchsorted(counters[order], counters[order])
        np.add.at(self._cell_counts, counters, 1)
        return ranks

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Up to `count` different states, their returns and their places."""
        places = rng.choice(len(self), min(count, len(self)), replace=False)
        rows = self._rows[places].astype(np.float64)
        return rows[:, :-1], rows[:, -1], places

    def reprioritise(self, places: np.ndarray, priorities: np.ndarray) -> None:
        self._priorities[places] = priorities
