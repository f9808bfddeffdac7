"""Tasks share their machine code."""

import gymnasium as gym

from pendulum_envs.engine import machine_code
from tests.helpers import CART_POLE


def test_assigning_constants_compiles_nothing():
    single, batch = gym.make(CART_POLE).unwrapped, gym.make_vec(CART_POLE, 20)
    compiled = machine_code._compiled.cache_info().misses
    values = {"pole_com": 0.3, "friction": 0.01, "damping": 0.1, "dt": 0.03, "substeps": 7, "action_delay": 2}
    for name, value in (values | {"pushes": 1.0, "observation_noise": 0.1, "upright_starts": 0.5}).items():
        setattr(single, name, value)
        batch.set_attr(name, [value] * 19 + [2 * value])
        gym.make(CART_POLE, **{name: value}, randomize={"gravity": (1, 9)}).reset()
    assert machine_code._compiled.cache_info().misses == compiled
