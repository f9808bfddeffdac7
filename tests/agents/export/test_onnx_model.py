"""Forward passes that torch cannot trace are refused in plain words."""

import numpy as np
import torch as th

from tests.agents.export.helpers import assert_refused, with_features


def test_a_branch_on_a_tensor_is_refused():
    assert_refused(with_features(lambda x: x if x.sum() > 0 else -x), "branches in Python")


def test_numpy_in_a_forward_pass_is_refused():
    assert_refused(with_features(lambda x: th.tensor(np.sin(x.numpy()))), "leaves torch for NumPy")
