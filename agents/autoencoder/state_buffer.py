"""The states that the autoencoder trains on. Which ones to keep is paper 1's open question (section 7.3)."""

import numpy as np

SELECTIONS = ("latest", "reservoir", "coverage", "error")
CELL = 0.25  # the side of a cell for "coverage", in scaled units
COUNTERS = 2**16


class StateBuffer:
    """Keeps the `capacity` states of highest priority, each with its lambda-return.

    - latest: the newest.
    - reservoir: a uniform sample of all that it has seen.
    - coverage: the first to reach each cell of the state space, then the second, and so on.
    - error: those that the autoencoder reconstructed worst, when it last saw them.
    """

    def __init__(self, capacity: int, size: int, selection: str = "latest") -> None:
        self.capacity, self.selection = capacity, selection
        self._rows = np.zeros((0, size + 1), np.float32)
        self._priorities = np.zeros(0)
        self._seen = 0
        self._cell_counts = np.zeros(COUNTERS if selection == "coverage" else 0, np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self,
        states: np.ndarray,
        returns: np.ndarray,
        rng: np.random.Generator,
        errors: np.ndarray | None = None,
    ) -> None:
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
        if room := self.capacity - len(self):
            self._rows = np.concatenate([self._rows, rows[:room]])
            self._priorities = np.concatenate([self._priorities, priorities[:room]])
            rows, priorities = rows[room:], priorities[room:]
        if count := len(rows):
            losers = np.argpartition(np.concatenate([self._priorities, priorities]), count - 1)[:count]
            places, winners = losers[losers < self.capacity], np.ones(count, bool)
            winners[losers[losers >= self.capacity] - self.capacity] = False
            self._rows[places], self._priorities[places] = rows[winners], priorities[winners]

    def _arrival_ranks(self, states: np.ndarray) -> np.ndarray:
        """How many states reached each one's cell before it. Cells are hashed onto the counters."""
        cells = np.floor(np.clip(states, -1.5, 1.5) / CELL).astype(np.int64)
        counters = cells @ (31 ** np.arange(1, states.shape[1] + 1, dtype=np.int64)) % COUNTERS
        order, ranks = np.argsort(counters, kind="stable"), self._cell_counts[counters].astype(float)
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
