"""Deep Fitted Q on its original task (paper 1, section 3.2): a 6x6 maze, seen as 30x30 noisy pixels.

The agent never learns its cell. An autoencoder turns the picture into a few numbers, and fitted Q iteration
over an NGnet on that code finds the way.
"""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from agents.autoencoder.network import Autoencoder
from agents.ngnet.network import NGnet

MAZE = [
    "....#G",
    ".##.#.",
    ".#....",
    ".#.##.",
    ".#..#.",
    "...#..",
]
WALLS = np.array([[cell == "#" for cell in row] for row in MAZE])
GOAL, FREE = "".join(MAZE).index("G"), np.flatnonzero(~WALLS)
MOVES, CODE_SIZE, GAMMA, STEP_LIMIT = [(-1, 0), (1, 0), (0, -1), (0, 1)], 6, 0.95, 40
rng = np.random.default_rng(0)


def move(cell: int, action: int) -> int:
    row, column = np.add(divmod(cell, 6), MOVES[action])
    return 6 * row + column if 0 <= row < 6 and 0 <= column < 6 and not WALLS[row, column] else cell


NEXT = np.array([[move(cell, action) for action in range(4)] for cell in range(36)])


def photograph(cells: np.ndarray) -> np.ndarray:
    """Walls are dark and the agent is a bright square."""
    boards = np.eye(36)[cells].reshape(-1, 6, 6) - 0.3 * WALLS
    pixels = np.kron(boards, np.ones((5, 5))).reshape(-1, 900)
    return pixels + rng.normal(0, 0.1, pixels.shape)


# 1. Gather transitions by random moves.
cells, actions = rng.choice(FREE[FREE != GOAL], 2000), rng.integers(4, size=2000)
pictures, next_pictures = photograph(cells), photograph(NEXT[cells, actions])
arrived = NEXT[cells, actions] == GOAL

# 2. Train the autoencoder on the pictures.
autoencoder = Autoencoder(np.zeros(900, bool), CODE_SIZE, hidden_units=32, rng=rng)
for _ in range(50):
    autoencoder.train_pass(rng.permutation(next_pictures), learning_rate=3e-3)
codes, next_codes = autoencoder.encode(pictures), autoencoder.encode(next_pictures)

# 3. Fitted Q iteration in the code space, with a reward of -1 a step.
q = NGnet(np.zeros(CODE_SIZE, bool), n_outputs=4, grid="incremental", spacing=0.15, width=0.4)
q.grow(codes)
units, next_units = q.basis(codes), q.basis(next_codes)
for _ in range(60):
    targets = -1 + GAMMA * ~arrived * q.outputs(next_units).max(axis=1)
    for action in range(4):  # each unit takes the mean of its targets, which cannot diverge
        taken = (actions == action).astype(float)
        q.weights[action] = (units.credit(taken * targets) - 1e-9 / (1 - GAMMA)) / (
            units.credit(taken) + 1e-9
        )

# 4. Walk greedily from every cell, on new pictures.
cells, steps = FREE.copy(), np.zeros(len(FREE))
for _ in range(STEP_LIMIT):
    walking = cells != GOAL
    cells = np.where(walking, NEXT[cells, q(autoencoder.encode(photograph(cells))).argmax(axis=1)], cells)
    steps += walking
shortest = shortest_path(np.eye(36)[NEXT].sum(axis=1), unweighted=True)[FREE, GOAL]
print(f"reached the goal from {np.sum(cells == GOAL)} of {len(FREE)} cells")
print(f"steps: {steps.sum():.0f}, shortest: {shortest.sum():.0f}")
