"""The functions that tasks use."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pendulum_envs.physics.arithmetic import wrap


@given(st.floats(-1e5, 1e5))
def test_wrap_keeps_the_direction(angle):
    assert abs(wrap(angle)) <= math.pi + 1e-9
    assert math.sin(wrap(angle)) == pytest.approx(math.sin(angle), abs=1e-12)
