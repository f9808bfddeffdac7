"""A normalised Gaussian network: a basis, and a weight on each unit for each output."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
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
        per_axis = UNITS_PER_AXIS[axes]
        if not periodic.any():
            return [per_axis] * axes
        # An angle needs the finer spacing, and the other axes pay for it.
        return [per_axis * 3 // 2 if wraps else max(per_axis - 2, 4) for wraps in periodic]
    counts: list[Any] = list(grid) if isinstance(grid, Sequence | np.ndarray) else [grid] * axes
    if len(counts) != axes:
        raise ValueError(f"the grid has {len(counts)} counts, but there are {axes} inputs")
    for count in counts:
        check_count("each count of a grid", count, high=1000)
    size = math.prod(int(count) for count in counts)
    if size > MAX_UNITS:
        shown = f"{size:,}" if size < 10**18 else f"about 1e{math.log10(size):.0f}"
        raise ValueError(
            f"a grid of {shown} units is over the limit of {MAX_UNITS:,}; "
            'use fewer units an axis, grid="incremental", or AEStateWrapper'
        )
    return counts


class NGnet:
    """A normalised Gaussian network over inputs that are scaled to [-1, 1].

    :param periodic: for each input, whether it wraps around
    :param n_outputs: how many outputs share the units
    :param grid: the units on each axis, "incremental" to have `grow` place them, or "auto"
    :param width: a unit's standard deviation, in spacings between units
    :param spacing: the least distance between incremental units; by default `0.18 * sqrt(inputs)`
    :param max_units: the most incremental units
    """

    def __init__(
        self,
        periodic: Sequence[bool] | np.ndarray,
        n_outputs: int = 1,
        grid: Grid = "auto",
        width: float = 0.5,
        spacing: float | None = None,
        max_units: int = 1000,
    ) -> None:
        periodic = np.array(periodic, bool)
        if spacing is None:
            spacing = 0.18 * math.sqrt(len(periodic))
        check_number("width", width, 1e-3, 1e3)
        check_number("spacing", spacing, 1e-6, 1e6)
        check_count("max_units", max_units, high=MAX_PLACED_UNITS)
        self.n_outputs = n_outputs
        self.max_units = max_units
        counts = np.array(grid_counts(grid, periodic), np.int64)
        n_placed = 0 if len(counts) else 1  # incremental units start with one, in the middle
        centres = np.zeros((len(periodic), n_placed))
        self.basis = Basis(periodic, counts, centres, float(spacing), float(width))
        self.reset(0.0)

    def reset(self, output: float) -> None:
        """Forget all that was learned, but keep the units.

        :param output: what the network gives everywhere from now on
        """
        self.weights = np.full((self.n_outputs, *self.basis.shape), output)
        # Running sums for each unit, which the actor's update keeps. The second is too brief to be saved.
        self.statistics = np.zeros((2, *self.basis.shape))
        self.round_visits = np.zeros(self.basis.shape)

    @property
    def weights(self) -> np.ndarray:
        """Indexed by output, then by the two factors of the basis."""
        return self._weights

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        array = np.ascontiguousarray(weights, np.float64)
        _check_shape("weights", array, (self.n_outputs, *self.basis.shape))
        self._weights = array

    @property
    def n_units(self) -> int:
        """How many units there are by now."""
        return math.prod(self.basis.shape)

    def layout(self) -> tuple[Any, ...]:
        """What neither learning nor `set_arrays` changes, in a form that `==` can compare."""
        periodic, counts, _, spacing, width = self.basis
        return self.n_outputs, np.asarray(periodic).tolist(), np.asarray(counts).tolist(), spacing, width

    def check_sizes(self) -> None:
        """Refuse a basis or statistics that were assigned, and do not fit the weights."""
        self.basis.check_sizes()
        shape = self.basis.shape
        _check_shape("weights", self._weights, (self.n_outputs, *shape))
        _check_shape("statistics", self.statistics, (2, *shape))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """A row of outputs for each row of inputs."""
        return self.outputs(self.basis(inputs))

    def outputs(self, activations: Activations) -> np.ndarray:
        """A row of outputs for each input.

        :param activations: what `basis` gave for the inputs
        """
        self.check_sizes()
        return np.stack([activations.output(weights) for weights in self.weights], axis=1)

    def grow(self, inputs: np.ndarray) -> None:
        """Place a unit on each input that has none near (Morimoto and Doya, 1999). A grid stays as it is.

        A new unit's weights are the network's outputs at its centre.

        :param inputs: a row for each
        """
        if len(self.basis.counts):
            return
        inputs = self.basis.checked_inputs(inputs)
        before = self.n_units
        if before >= self.max_units:
            return
        centres = np.zeros((len(self.basis.periodic), self.max_units))
        centres[:, :before] = self.basis.centres
        after = place_units(self.basis, inputs, centres, before, np.empty(self.max_units))
        if after == before:
            return
        new_weights = self(centres[:, before:after].T).T
        self.basis = self.basis._replace(centres=centres[:, :after].copy())
        self.weights = np.concatenate([self.weights, new_weights[:, None]], axis=2)
        self.statistics = np.pad(self.statistics, ((0, 0), (0, 0), (0, after - before)))
        self.round_visits = np.pad(self.round_visits, ((0, 0), (0, after - before)))

    def refit(self, inputs: np.ndarray, targets: np.ndarray, ridge: float, iterations: int = 5) -> None:
        """Move the weights towards the least-squares fit of `targets`, by conjugate gradients.

        :param inputs: a row for each sample
        :param targets: a row for each sample, with a column for each output
        :param ridge: the penalty on the squared change of the weights
        :param iterations: the most steps of conjugate gradients
        """
        activations = self.basis(inputs)
        shape = self.basis.shape
        diagonal = Activations(activations.rows**2, activations.columns**2).visits.ravel() + ridge

        def times_normal_matrix(change: np.ndarray) -> np.ndarray:
            return activations.credit(activations.output(change.reshape(shape))).ravel() + ridge * change

        size = (self.n_units, self.n_units)
        system = LinearOperator(size, times_normal_matrix, dtype=float)
        preconditioner = LinearOperator(size, lambda residual: residual / diagonal, dtype=float)
        for weights, wanted in zip(self.weights, targets.T, strict=True):
            errors = activations.credit(wanted - activations.output(weights)).ravel()
            change, _ = cg(system, errors, rtol=1e-10, maxiter=iterations, M=preconditioner)
            weights += change.reshape(shape)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model file stores of the network."""
        return {"weights": self.weights, "statistics": self.statistics, "centres": self.basis.centres}

    def set_arrays(self, weights: np.ndarray, statistics: np.ndarray, centres: np.ndarray) -> None:
        """Take what `arrays` gave, of a network that was built as this one was.

        :param weights: indexed by output, then by the two factors of the basis
        :param statistics: the two running sums of each unit
        :param centres: a column for each incremental unit
        """
        basis = self.basis._replace(centres=np.ascontiguousarray(centres))
        basis.check_sizes()
        _check_shape("weights", weights, (self.n_outputs, *basis.shape))
        _check_shape("statistics", statistics, (2, *basis.shape))
        self.basis = basis
        self.weights = weights
        self.statistics = statistics
        self.round_visits = np.zeros(basis.shape)


def _check_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} of shape {array.shape} do not fit a basis that needs shape {shape}")
