"""Pixel observations."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.helpers import CART_POLE


@given(st.floats(-2.4, 2.4), st.floats(-3.14, 3.14))
def test_pixels_show_where_the_cart_and_the_pole_are(x, theta):
    env = gym.make(CART_POLE, observation="pixels", frame_size=(288, 144), frame_stack=1)
    (frame,) = env.reset(options={"state": [x, 0, theta, 0]})[0]
    scale = (288 / 2 - 5 * 144 / 45) / 2.4
    rows, columns = np.nonzero(frame == 255)
    middle = (columns.mean() + 0.5 - 144) / scale, (72 - rows.mean() - 0.5) / scale
    assume(abs(x + np.sin(theta)) < 2.6)  # or the pole's end is out of view
    assert middle == pytest.approx((x + np.sin(theta) / 2, np.cos(theta) / 2), abs=0.02)


def test_pixels_stack_the_latest_frames_and_show_less_than_a_pixel_of_motion():
    env = gym.make(CART_POLE, observation="pixels", frame_stack=3)
    first, _ = env.reset(options={"state": [0, 0.5, 1, 0]})
    second, third = (env.step([0.0])[0] for _ in range(2))
    assert (first.shape, first.dtype) == ((3, 36, 72), np.uint8) and (first == first[0]).all()
    np.testing.assert_array_equal(third[:2], [first[2], second[2]])
    assert (third[2] != third[1]).any()
    assert not env.reset(options={"state": [1e8, 0, 0, 0]})[0].any()
