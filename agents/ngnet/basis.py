"""Normalised Gaussian units (paper 1, equations 8 and 9), over inputs scaled to [-1, 1].

Activations come in two factors: unit `(r, c)` has `rows[r] * columns[c]`. On a grid the normalised basis is
a product of per-axis ones, so the factors are those of the first and of the second half of the axes, and
a whole episode is evaluated by small matrix products. Units placed from data are a single row.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pendulum_envs.compiled import kernel

CLAMP = 1.5  # inputs are held within this many times their range
# A unit counts as 0 if its exponent is this far above the nearest unit's.
GRID_CUTOFF = 36.0  # below rounding
PLACED_CUTOFF = 12.0  # below 1e-5: there are too many placed units to take every exponential


class Basis(NamedTuple):
    """Where a network's units are, and how wide. Calling it gives their activations."""

    periodic: np.ndarray  # for each axis, whether it wraps around; the period is 2
    counts: np.ndarray  # the units on each axis of a grid; empty if they are placed from data
    centres: np.ndarray  # of units placed from data, a column each
    spacing: float  # the least distance between those
    width: float  # a unit's standard deviation, in spacings

    @property
    def shape(self) -> tuple[int, int]:
        """The lengths of the two factors."""
        counts = self.counts.tolist()
        if not counts:
            return 1, self.centres.shape[1]
        half = len(counts) // 2
        return math.prod(counts[:half]), math.prod(counts[half:])

    def check_sizes(self) -> None:
        """Refuse arrays that do not fit each other, since the kernels would read past their ends."""
        periodic, counts, centres, _, _ = self
        if not type(periodic) is type(counts) is type(centres) is np.ndarray:
            raise TypeError("a basis's periodic, counts and centres must be NumPy arrays")
        fits = periodic.ndim == 1 and centres.ndim == 2 and len(centres) == len(periodic)
        if counts.size:
            fits = fits and counts.shape == periodic.shape and counts.dtype.kind == "i"
            fits = fits and min(counts.tolist()) > 0
        else:
            fits = fits and counts.ndim == 1 and centres.size > 0
        if not fits:
            raise ValueError(
                f"counts {counts} and centres of shape {centres.shape} do not fit "
                f"a basis of {periodic.size} axes"
            )

    def checked_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """`inputs` as this basis's kernels can safely take them."""
        self.check_sizes()
        inputs = np.ascontiguousarray(inputs, np.float64)
        if inputs.ndim != 2 or inputs.shape[1] != len(self.periodic):
            raise ValueError(f"the basis takes rows of {len(self.periodic)} inputs, got shape {inputs.shape}")
        return inputs

    def __call__(self, inputs: np.ndarray) -> "Activations":
        inputs = self.checked_inputs(inputs)
        n_rows, n_columns = self.shape
        rows = np.empty((len(inputs), n_rows))
        columns = np.empty((len(inputs), n_columns))
        work = np.empty(max(n_rows, n_columns))
        _activate_all(self, inputs, work, rows, columns)
        return Activations(rows, columns)


@dataclass
class Activations:
    """The units' outputs b_k for a sequence of inputs, as two factors with a row for each input."""

    rows: np.ndarray
    columns: np.ndarray

    def output(self, weights: np.ndarray) -> np.ndarray:
        """Equation 11: for each input, the sum over units of weight times b_k."""
        return np.einsum("tc,tc->t", self.rows @ weights, self.columns)

    def credit(self, signal: np.ndarray) -> np.ndarray:
        """For each unit, the sum over inputs of signal times b_k."""
        return (self.rows * signal[:, None]).T @ self.columns

    @cached_property
    def visits(self) -> np.ndarray:
        """For each unit, the sum over inputs of b_k: how many steps were spent near it."""
        return self.credit(np.ones(len(self.rows)))

    def first(self, count: int) -> "Activations":
        """Those of the first `count` inputs."""
        return Activations(self.rows[:count], self.columns[:count])


@kernel
def _offset(value: float, centre: float, periodic: bool) -> float:
    """x - c along one axis: the short way round if it is periodic, and from the clamped value if not."""
    if periodic:
        return value - centre - 2 * np.rint((value - centre) / 2)
    return min(max(value, -CLAMP), CLAMP) - centre


@kernel
def _gaussians(exponents: np.ndarray, cutoff: float) -> None:
    """Equation 8, in place: a_k = exp(-exponent), where the exponent is half of |M (x - c_k)|^2.

    Each is divided by the nearest unit's. Equation 9 cancels that factor, and its sum cannot underflow.
    """
    nearest = math.inf
    for exponent in exponents:
        nearest = min(nearest, exponent)
    for unit in range(len(exponents)):
        excess = exponents[unit] - nearest
        exponents[unit] = math.exp(-excess) if excess < cutoff else 0.0


@kernel
def _normalise(gaussians: np.ndarray) -> None:
    """Equation 9, in place: b_k = a_k over the sum of all."""
    total = 0.0
    for gaussian in gaussians:
        total += gaussian
    for unit in range(len(gaussians)):
        gaussians[unit] /= total


@kernel
def _axis_activations(basis: Basis, axis: int, value: float, out: np.ndarray) -> None:
    """The normalised units of one axis of a grid. `out` has a place for each."""
    count = len(out)
    periodic = basis.periodic[axis]
    spacing = 2 / count if periodic else 2 / max(count - 1, 1)
    lowest = -(count // 2) * spacing if periodic else -1.0  # a periodic axis has a unit on 0
    sharpness = 0.5 / (basis.width * spacing) ** 2
    for unit in range(count):
        out[unit] = sharpness * _offset(value, lowest + unit * spacing, periodic) ** 2
    _gaussians(out, GRID_CUTOFF)
    _normalise(out)


@kernel
def _grid_factor(
    basis: Basis, point: np.ndarray, first: int, last: int, work: np.ndarray, out: np.ndarray
) -> None:
    """The product of the bases of axes `first` to `last`, built up in place; earlier axes vary slowest."""
    out[0] = 1.0
    size = 1
    for axis in range(first, last):
        count = basis.counts[axis]
        _axis_activations(basis, axis, point[axis], work[:count])
        for before in range(size - 1, -1, -1):  # backwards, so that each is read before it is overwritten
            factor = out[before]
            for unit in range(count):
                # An unsigned index spares numba the test for a negative one.
                out[np.uint64(before * count + unit)] = factor * work[unit]
        size *= count


@kernel
def _squared_distances(periodic: np.ndarray, centres: np.ndarray, point: np.ndarray, out: np.ndarray) -> None:
    """From `point` to each of the first `len(out)` centres."""
    for unit in range(len(out)):
        out[unit] = 0.0
    for axis in range(len(point)):
        value = point[axis]
        wraps = periodic[axis]
        coordinates = centres[axis]
        for unit in range(len(out)):
            out[unit] += _offset(value, coordinates[unit], wraps) ** 2


@kernel
def activate(
    basis: Basis, point: np.ndarray, work: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """Both factors for one input. `work` is scratch space, as long as the longer factor."""
    axes = len(basis.counts)
    if axes:
        zero = axes - axes  # a literal 0 would make numba compile the function a second time
        _grid_factor(basis, point, zero, axes // 2, work, rows)
        _grid_factor(basis, point, axes // 2, axes, work, columns)
    else:
        rows[0] = 1.0
        sharpness = 0.5 / (basis.width * basis.spacing) ** 2
        _squared_distances(basis.periodic, basis.centres, point, columns)
        for unit in range(len(columns)):
            columns[unit] *= sharpness
        _gaussians(columns, PLACED_CUTOFF)
        _normalise(columns)


@kernel
def _activate_all(
    basis: Basis, points: np.ndarray, work: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    for i in range(len(points)):
        activate(basis, points[i], work, rows[i], columns[i])


@kernel
def place_units(basis: Basis, points: np.ndarray, centres: np.ndarray, count: int, work: np.ndarray) -> int:
    """Put a unit on each point that is a spacing or more from all units, while `centres` has room.

    `count` of its columns are units already. Returns how many are afterwards.
    """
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
