"""The units against a plain transcription of paper 1's equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.ngnet.network import NGnet
from tests.agents.ngnet.helpers import PlainBasis


@given(
    st.lists(st.tuples(st.integers(2, 5), st.booleans(), st.floats(-4, 4)), min_size=1, max_size=5),
    st.floats(0.4, 2),
)
def test_the_factored_basis_equals_equations_8_and_9(axes, width):
    counts, periodic, point = map(list, zip(*axes, strict=True))
    activations = NGnet(periodic, grid=counts, width=width).basis(np.array([point]))
    plain = PlainBasis([(-1, 1)] * len(axes), periodic, counts, width)
    np.testing.assert_allclose(
        np.outer(activations.rows, activations.columns).ravel(), plain(np.array(point)), atol=1e-12
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"counts": np.array([3, 3, 3])},
        {"counts": np.array([3, 0])},
        {"counts": np.array([-3, -3])},
        {"counts": np.array([3.0, 3.0])},
        {"counts": [3, 3]},
        {"counts": np.zeros(0, int), "centres": np.zeros((1, 5))},
        {"counts": np.zeros(0, int), "centres": np.zeros((2, 0))},
        {"periodic": np.zeros((2, 2), bool)},
    ],
)
def test_a_basis_whose_arrays_do_not_fit_is_refused(fields):
    basis = NGnet([False, True], grid=3).basis._replace(**fields)
    with pytest.raises((TypeError, ValueError), match="basis"):
        basis(np.zeros((5, 2)))
