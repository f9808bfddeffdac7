"""Fitting a network, and placing its units."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.ngnet.network import NGnet
from tests.agents.ngnet.helpers import PlainBasis


def test_refit_is_ridge_regression_on_the_change():
    rng, network = np.random.default_rng(0), NGnet([False, True], grid=4)
    network.weights += rng.normal(size=network.weights.shape)
    before, inputs, targets = network.weights.ravel().copy(), rng.uniform(-1, 1, (50, 2)), rng.normal(size=50)
    design = np.array([PlainBasis([(-1, 1)] * 2, [False, True], [4, 4], 0.5)(x) for x in inputs])
    change = np.linalg.solve(design.T @ design + 0.3 * np.eye(16), design.T @ (targets - design @ before))
    network.refit(inputs, targets[:, None], 0.3, iterations=50)
    np.testing.assert_allclose(network.weights.ravel(), before + change, atol=1e-7)


@given(st.integers(0, 1000))
def test_placed_units_cover_the_data_and_keep_their_distance(seed):
    network, points = (
        NGnet([False] * 3, grid="incremental", spacing=0.6),
        np.random.default_rng(seed).uniform(-1, 1, (200, 3)),
    )
    network.weights += 2.5
    network.grow(points)
    centres = network.basis.centres.T
    distances = np.linalg.norm(points[:, None] - centres, axis=2)
    assert distances.min(axis=1).max() < 0.6
    assert np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1].min() >= 0.6
    np.testing.assert_allclose(network(points), 2.5)
    gaussians = np.exp(-0.5 * (distances / 0.3) ** 2)
    np.testing.assert_allclose(
        network.basis(points).columns, gaussians / gaussians.sum(1, keepdims=True), atol=1e-4
    )


def test_the_number_of_placed_units_is_capped():
    network = NGnet([False] * 8, max_units=7)
    network.grow(np.random.default_rng(0).uniform(-1, 1, (500, 8)))
    assert network.n_units == 7


@pytest.mark.parametrize("shape", [(5, 2), (5, 40), (3,)])
def test_inputs_of_another_width_are_refused(shape):
    network = NGnet([False] * 3, grid="incremental")
    for use in (network, network.grow):
        with pytest.raises(ValueError, match="rows of 3 inputs"):
            use(np.ones(shape))
    assert network.n_units == 1
