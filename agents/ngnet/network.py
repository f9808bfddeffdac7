"""A normalised Gaussian network: a basis, and a weight on each unit for each output."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from agents.ngnet.basis import Activations, Basis, place_units
from pendulum_envs.checks import check_count, check_number

MAX_UNITS = 1_000_000
MAX_PLACED_UNITS = 20_000
UNITS_PER_AXIS = {1: 15, 2: 11, 3: 9, 4: 7, 5: 5}  # for grid="auto"; more axes get units placed from data

Grid = str | int | Sequence[int]


def grid_counts(grid: Grid, periodic: np.ndarray) -> list[int]:
    """The units on each axis, or none if they are to be placed from data."""
    axes = len(periodic)
    if isinstance(grid, str):
        if grid not in ("auto", "incremental"):
            raise ValueError(
                f'a grid must be "auto", "incremental", a count or a count for each axis: {grid!r}'
            )
        if grid == "incremental" or axes not in UNITS_PER_AXIS:
            return []
        usual = UNITS_PER_AXIS[axes]
        if not periodic.any():
            return [usual] * axes
        # An angle needs the finer spacing, and the other axes pay for it.
        return [usual * 3 // 2 if wraps else max(usual - 2, 4) for wraps in periodic]
    counts: list[Any] = list(grid) if isinstance(grid, Sequence | np.ndarray) else [grid] * axes
    if len(counts) != axes:
        raise ValueError(f"the grid has {len(counts)} counts, but there are {axes} inputs")
    for count in counts:
        check_count("each count of a grid", count, high=1000)
    if (size := math.prod(map(int, counts))) > MAX_UNITS:
        shown = f"{size:,}" if size < 10**18 else f"about 1e{math.log10(size):.0f}"
        raise ValueError(
            f"a grid of {shown} units is over the limit of {MAX_UNITS:,}; "
            'use fewer units an axis, grid="incremental", or AEStateWrapper'
        )
    return counts


class NGnet:
    """Over inputs scaled to [-1, 1]. `weights` is indexed by output, then by the two factors of the basis."""

    def __init__(
        self,
        periodic: np.ndarray,
        n_outputs: int = 1,
        grid: Grid = "auto",
        width: float = 0.5,
        spacing: float | None = None,
        max_units: int = 1000,
    ) -> None:
        periodic = np.array(periodic, bool)
        spacing = 0.18 * math.sqrt(len(periodic)) if spacing is None else spacing
        check_number("width", width, 1e-3, 1e3)
        check_number("spacing", spacing, 1e-6, 1e6)
        check_count("max_units", max_units, high=MAX_PLACED_UNITS)
        self.max_units = max_units
        counts = np.array(grid_counts(grid, periodic), np.int64)
        centres = np.zeros((len(periodic), 0 if len(counts) else 1))
        self.basis = Basis(periodic, counts, centres, float(spacing), float(width))
        self.weights = np.zeros((n_outputs, *self.basis.shape))
        self.statistics = np.zeros((2, *self.basis.shape))  # running sums that an update rule may keep

    @property
    def n_units(self) -> int:
        return math.prod(self.basis.shape)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """A row of outputs for each row of inputs."""
        return self.outputs(self.basis(inputs))

    def outputs(self, activations: Activations) -> np.ndarray:
        return np.stack([activations.output(weights) for weights in self.weights], axis=1)

    def grow(self, inputs: np.ndarray) -> None:
        """Place units where none is near (Morimoto and Doya, 1999), starting at the output there."""
        before = self.n_units
        if len(self.basis.counts) or before >= self.max_units:
            return
        centres = np.zeros((len(self.basis.periodic), self.max_units))
        centres[:, :before] = self.basis.centres
        after = place_units(
            self.basis, np.ascontiguousarray(inputs), centres, before, np.empty(self.max_units)
        )
        if after > before:
            self.weights = np.concatenate([self.weights, self(centres[:, before:after].T).T[:, None]], axis=2)
            self.statistics = np.pad(self.statistics, ((0, 0), (0, 0), (0, after - before)))
            self.basis = self.basis._replace(centres=centres[:, :after].copy())

    def refit(self, inputs: np.ndarray, targets: np.ndarray, ridge: float, iterations: int = 5) -> None:
        """Least squares on `targets` (a column an output), with a ridge on the weights' change."""
        activations = self.basis(inputs)
        shape, size = self.basis.shape, (self.n_units, self.n_units)
        squares = (
            Activations(activations.rows**2, activations.columns**2).credit(np.ones(len(inputs))).ravel()
        )

        def normal_matrix(change: np.ndarray) -> np.ndarray:
            return activations.credit(activations.output(change.reshape(shape))).ravel() + ridge * change

        system = LinearOperator(size, normal_matrix, dtype=float)
        jacobi = LinearOperator(size, lambda residual: residual / (squares + ridge), dtype=float)
        for weights, wanted in zip(self.weights, targets.T, strict=True):
            errors = activations.credit(wanted - activations.output(weights)).ravel()
            weights += cg(system, errors, rtol=1e-10, maxiter=iterations, M=jacobi)[0].reshape(shape)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights, "statistics": self.statistics, "centres": self.basis.centres}

    def set_arrays(self, weights: np.ndarray, statistics: np.ndarray, centres: np.ndarray) -> None:
        basis = self.basis._replace(centres=centres)
        wanted = (len(self.weights), *basis.shape), (2, *basis.shape), len(basis.periodic)
        if (weights.shape, statistics.shape, len(centres)) != wanted or not weights.size:
            raise ValueError(f"weights of shape {weights.shape} do not fit a network of shape {wanted[0]}")
        self.basis, self.weights, self.statistics = basis, weights, statistics
