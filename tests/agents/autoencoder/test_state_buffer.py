import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.autoencoder.state_buffer import StateBuffer


def contents(buffer):
    return sorted(buffer.sample(10**6, np.random.default_rng(0))[1])


@given(
    st.integers(1, 30),
    st.lists(st.integers(1, 40), min_size=1, max_size=6),
    st.sampled_from(["latest", "error"]),
)
def test_the_buffer_keeps_the_latest_or_the_worst(capacity, lengths, selection):
    rng, buffer = np.random.default_rng(0), StateBuffer(capacity, 1, selection)
    errors = rng.permutation(sum(lengths))
    for numbers in np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1]):
        buffer.add(numbers[:, None], numbers, rng, errors[numbers])
    ranked = np.argsort(errors) if selection == "error" else range(sum(lengths))
    assert contents(buffer) == sorted(ranked[-capacity:])


def test_a_reservoir_is_uniform_and_coverage_keeps_the_rare_states():
    rng, reservoir, coverage = (
        np.random.default_rng(0),
        StateBuffer(500, 1, "reservoir"),
        StateBuffer(40, 1, "coverage"),
    )
    for episode in range(100):
        reservoir.add(np.zeros((100, 1)), np.full(100, episode), rng)
        coverage.add(np.full((20, 1), 0.9 if episode == 50 else 0.1), np.full(20, episode), rng)
    assert np.histogram(contents(reservoir), 4, (0, 100))[0] == pytest.approx([125] * 4, abs=35)
    assert contents(coverage) == [0] * 20 + [50] * 20
