"""Normalised Gaussian units (paper 1, equations 8 and 9), over inputs scaled to [-1, 1].

Activations come in two factors: unit `(r, c)` has `rows[r] * columns[c]`. On a grid the normalised basis is
a product of per-axis ones, so the factors are those of the first and of the second half of the axes, and
a whole episode is evaluated by small matrix products. Units placed from data are a single row.
"""

import math
from typing import NamedTuple

import numpy as np

from pendulum_envs.compiled import kernel

CLAMP = 1.5  # inputs are held within this many times their range
# Units whose exponent is this far above the nearest one's count as 0: below rounding on a grid, and below
# 1e-5 for placed units, of which there are too many to take every exponential.
GRID_CUTOFF, PLACED_CUTOFF = 36.0, 12.0


class Basis(NamedTuple):
    periodic: np.ndarray  # for each axis; the period is 2
    counts: np.ndarray  # units on each axis of a grid; empty if they are placed from data
    centres: np.ndarray  # of units placed from data, a column each
    spacing: float  # the least distance between those
    width: float  # a unit's standard deviation, in spacings

    @property
    def shape(self) -> tuple[int, int]:
        if not len(self.counts):
            return 1, self.centres.shape[1]
        counts, split = self.counts.tolist(), len(self.counts) // 2
        return math.prod(counts[:split]), math.prod(counts[split:])

    def __call__(self, inputs: np.ndarray) -> "Activations":
        if inputs.ndim != 2 or inputs.shape[1] != len(self.periodic):
            raise ValueError(f"the basis takes rows of {len(self.periodic)} inputs, got shape {inputs.shape}")
        rows, columns = (np.empty((len(inputs), size)) for size in self.shape)
        _activate_all(
            self, np.ascontiguousarray(inputs, np.float64), np.empty(max(self.shape)), rows, columns
        )
        return Activations(rows, columns)


class Activations(NamedTuple):
    """The units' outputs b_k for a sequence of inputs."""

    rows: np.ndarray
    columns: np.ndarray

    def output(self, weights: np.ndarray) -> np.ndarray:
        """Equation 11: for each input, the sum over units of weight times b_k."""
        return np.einsum("tc,tc->t", self.rows @ weights, self.columns)

    def credit(self, signal: np.ndarray) -> np.ndarray:
        """For each unit, the sum over inputs of signal times b_k."""
        return (self.rows * signal[:, None]).T @ self.columns

    def first(self, count: int) -> "Activations":
        return Activations(self.rows[:count], self.columns[:count])


@kernel
def _offset(value: float, centre: float, periodic: bool) -> float:
    if periodic:
        return value - centre - 2 * np.rint((value - centre) / 2)
    return min(max(value, -CLAMP), CLAMP) - centre


@kernel
def _normalise(exponents: np.ndarray, cutoff: float) -> None:
    """Equations 8 and 9, in place. Measured from the nearest unit, the sum cannot underflow."""
    nearest, total = math.inf, 0.0
    for exponent in exponents:
        nearest = min(nearest, exponent)
    for unit in range(len(exponents)):
        excess = exponents[unit] - nearest
        exponents[unit] = math.exp(-excess) if excess < cutoff else 0.0
        total += exponents[unit]
    for unit in range(len(exponents)):
        exponents[unit] /= total


@kernel
def _grid_factor(
    basis: Basis, point: np.ndarray, first: int, last: int, work: np.ndarray, out: np.ndarray
) -> None:
    """The product of the bases of axes `first` to `last`, built up in place; earlier axes vary slowest."""
    out[0], size = 1.0, 1
    for axis in range(first, last):
        count, periodic = basis.counts[axis], basis.periodic[axis]
        spacing = 2 / count if periodic else 2 / max(count - 1, 1)
        lowest = -(count // 2) * spacing if periodic else -1.0  # a periodic axis has a unit on 0
        sharpness = 0.5 / (basis.width * spacing) ** 2
        for unit in range(count):
            work[unit] = sharpness * _offset(point[axis], lowest + unit * spacing, periodic) ** 2
        _normalise(work[:count], GRID_CUTOFF)
        for before in range(size - 1, -1, -1):
            factor = out[before]
            for unit in range(count):
                out[np.uint64(before * count + unit)] = factor * work[unit]
        size *= count


@kernel
def _squared_distances(periodic: np.ndarray, centres: np.ndarray, point: np.ndarray, out: np.ndarray) -> None:
    for unit in range(len(out)):
        out[unit] = 0.0
    for axis in range(len(point)):
        value, wraps, row = point[axis], periodic[axis], centres[axis]
        for unit in range(len(out)):
            out[unit] += _offset(value, row[unit], wraps) ** 2


@kernel
def activate(
    basis: Basis, point: np.ndarray, work: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """Both factors for one input. `work` is scratch space, as long as the longer factor."""
    axes = len(basis.counts)
    if axes:
        # A literal 0 would make numba compile the function a second time.
        _grid_factor(basis, point, axes - axes, axes // 2, work, rows)
        _grid_factor(basis, point, axes // 2, axes, work, columns)
    else:
        rows[0], sharpness = 1.0, 0.5 / (basis.width * basis.spacing) ** 2
        _squared_distances(basis.periodic, basis.centres, point, columns)
        for unit in range(len(columns)):
            columns[unit] *= sharpness
        _normalise(columns, PLACED_CUTOFF)


@kernel
def _activate_all(
    basis: Basis, points: np.ndarray, work: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    for i in range(len(points)):
        activate(basis, points[i], work, rows[i], columns[i])


@kernel
def place_units(basis: Basis, points: np.ndarray, centres: np.ndarray, count: int, work: np.ndarray) -> int:
    """Put a unit on each point that is a spacing or more from all others, while `centres` has room."""
    for point in points:
        if count == centres.shape[1]:
            break
        _squared_distances(basis.periodic, centres, point, work[:count])
        nearest = math.inf
        for unit in range(count):
            nearest = min(nearest, work[unit])
        if nearest >= basis.spacing**2:
            for axis in range(len(point)):
                centres[axis, count] = _offset(point[axis], 0.0, basis.periodic[axis])
            count += 1
    return count
