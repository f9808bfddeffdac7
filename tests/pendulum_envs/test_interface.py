"""What the single env and the batch have in common."""

import gymnasium as gym
import pytest

from tests.helpers import ACROBOT, CART_DOUBLE, CART_POLE, COUPLED, FURUTA, TRANSITIONS, TRIPLE

both_kinds = pytest.mark.parametrize("make", [gym.make, gym.make_vec])


@both_kinds
@pytest.mark.parametrize(
    ("env_id", "options", "units"),
    [
        (CART_POLE, {}, ["m", "m/s", "rad", "rad/s"]),
        (CART_POLE, {"observation": "trig"}, ["m", "m/s", "1", "1", "rad/s"]),
        (CART_POLE, {"sensors": 2}, ["1", "1"]),
        (CART_POLE, {"observation": "pixels"}, None),
        (FURUTA, {}, ["rad", "rad/s"] * 2),
        (TRIPLE, {}, ["rad"] * 12),
        (TRANSITIONS, {}, ["m", "m/s"] + ["rad", "rad/s"] * 3 + ["1"] * 3),
    ],
)
def test_each_observed_value_has_its_unit(make, env_id, options, units):
    assert make(env_id, **options).unwrapped.observation_units == units


@both_kinds
@pytest.mark.parametrize(
    ("env_id", "options", "limits", "units"),
    [
        (CART_POLE, {"max_force": 7.0}, [7], ["N"]),
        (COUPLED, {}, [10, 10, 10], ["N m"] * 3),
        (ACROBOT, {}, [6], ["N m"]),
        (CART_DOUBLE, {"motors": [1], "max_torque": 2.0}, [20, 2], ["N", "N m"]),
        (FURUTA, {}, [3], ["V"]),
        (TRIPLE, {}, [0.005], ["rad/step^2"]),
    ],
)
def test_each_motor_has_its_limit_and_unit(make, env_id, options, limits, units):
    env = make(env_id, **options).unwrapped
    assert env.action_limits.tolist() == limits
    assert env.action_units == units
