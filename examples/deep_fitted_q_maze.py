"""Deep Fitted Q on its original task (paper 1, section 3.2): a 6x6 maze, seen as 30x30 noisy pixels.

The agent never learns its cell. An autoencoder turns the picture into a few numbers, and fitted Q iteration
over an NGnet on that code finds a shortest way to the goal from every cell.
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
SIDE = len(MAZE)
N_CELLS = SIDE**2
CELL_PIXELS = 5  # along each side of a cell
N_PIXELS = N_CELLS * CELL_PIXELS**2
MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]
N_TRANSITIONS = 2000
CODE_SIZE = 6
GAMMA = 0.95
STEP_LIMIT = 40

# Cells are numbered row by row.
WALLS = np.array([[cell == "#" for cell in row] for row in MAZE])
FREE_CELLS = np.flatnonzero(~WALLS)
GOAL = "".join(MAZE).index("G")
rng = np.random.default_rng(0)


def move(cell: int, action: int) -> int:
    """A move into a wall, or out of the maze, stays where it is."""
    row, column = np.add(divmod(cell, SIDE), MOVES[action])
    is_inside = 0 <= row < SIDE and 0 <= column < SIDE
    if is_inside and not WALLS[row, column]:
        return SIDE * row + column
    return cell


NEXT_CELL = np.array([[move(cell, action) for action in range(len(MOVES))] for cell in range(N_CELLS)])


def photograph(cells: np.ndarray) -> np.ndarray:
    """A noisy picture for each cell. Walls are dark, and the agent is a bright square."""
    boards = np.eye(N_CELLS)[cells].reshape(-1, SIDE, SIDE) - 0.3 * WALLS
    pixels = np.kron(boards, np.ones((CELL_PIXELS, CELL_PIXELS))).reshape(-1, N_PIXELS)
    return pixels + rng.normal(0, 0.1, pixels.shape)


# 1. Gather transitions by random moves.
cells = rng.choice(FREE_CELLS[FREE_CELLS != GOAL], N_TRANSITIONS)
actions = rng.integers(len(MOVES), size=N_TRANSITIONS)
next_cells = NEXT_CELL[cells, actions]
pictures = photograph(cells)
next_pictures = photograph(next_cells)
goes_on = next_cells != GOAL

# 2. Train the autoencoder on the pictures. No pixel is periodic.
autoencoder = Autoencoder(np.zeros(N_PIXELS, bool), CODE_SIZE, hidden_units=32, rng=rng)
for _ in range(50):
    autoencoder.train_pass(rng.permutation(next_pictures), learning_rate=3e-3)
codes = autoencoder.encode(pictures)
next_codes = autoencoder.encode(next_pictures)

# 3. Fitted Q iteration on the codes, with a reward of -1 a step.
q = NGnet(np.zeros(CODE_SIZE, bool), n_outputs=len(MOVES), grid="incremental", spacing=0.15, width=0.4)
q.grow(codes)
units = q.basis(codes)
next_units = q.basis(next_codes)
worst_value = -1 / (1 - GAMMA)
tiny_weight = 1e-9  # on the worst value, for a unit that never saw an action
for _ in range(60):
    next_values = q.outputs(next_units).max(axis=1)
    targets = -1 + GAMMA * goes_on * next_values
    for action in range(len(MOVES)):
        # Each unit takes the mean of its targets, which cannot diverge.
        taken = (actions == action).astype(float)
        target_sums = units.credit(taken * targets) + tiny_weight * worst_value
        visits = units.credit(taken) + tiny_weight
        q.weights[action] = target_sums / visits

# 4. Walk greedily from every cell, on new pictures.
positions = FREE_CELLS.copy()
steps = np.zeros(len(FREE_CELLS))
for _ in range(STEP_LIMIT):
    walking = positions != GOAL
    best_actions = q(autoencoder.encode(photograph(positions))).argmax(axis=1)
    positions = np.where(walking, NEXT_CELL[positions, best_actions], positions)
    steps += walking

neighbours = np.eye(N_CELLS)[NEXT_CELL].sum(axis=1)
shortest = shortest_path(neighbours, unweighted=True)[FREE_CELLS, GOAL]
print(f"reached the goal from {np.sum(positions == GOAL)} of {len(FREE_CELLS)} cells")
print(f"steps: {steps.sum():.0f}, shortest: {shortest.sum():.0f}")
