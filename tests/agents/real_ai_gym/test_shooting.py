import numpy as np
import pytest

from agents.real_ai_gym.shooting import Scales, plan_thriftily
from pendulum_envs import make_model
from tests.helpers import ACROBOT


def test_a_motor_that_is_too_weak_is_refused():
    weak = make_model(ACROBOT, max_torque=0.01).task
    with pytest.raises(ValueError, match="stronger motor"):
        plan_thriftily(weak, Scales(), 0.6, 2, np.random.default_rng(0))
