"""A batch's envs one by one, against `SyncVectorEnv`."""

import numpy as np
import pytest

from tests.helpers import CART_DOUBLE, assert_same
from tests.pendulum_envs.helpers import native_and_oracle, reset_both, step_both


def test_get_attr_set_attr_and_call_equal_sync_vector_envs():
    envs = native_and_oracle(CART_DOUBLE, 3, render_mode="rgb_array")
    reset_both(envs, 0)
    changes = {
        "gravity": [3.0, 9.0, 12.0],
        "link_lengths": [0.5, [0.2, 0.9], 0.75],
        "link_coms": [None, 0.1, None],
        "action_delay": 2,
        "state": [np.full(6, 0.1 * env) for env in range(3)],
        "made_up": ["a", "b", "c"],
    }
    for name, values in changes.items():
        for env in envs:
            env.set_attr(name, values)
        step_both(envs, 2)
    assert_same(*(env.call("push", 1.5, link=0) for env in envs))
    for name in (*changes, "substeps", "link_inertias", "n_links", "render_mode", "np_random_seed"):
        assert_same(*(env.get_attr(name) for env in envs))
    assert_same(*(env.call("render") for env in envs))
    assert envs[0].get_attr("action_space") == envs[1].get_attr("action_space")
    generators, start = envs[0].get_attr("np_random"), envs[0].reset()
    envs[0].set_attr("np_random", generators)
    assert_same(envs[0].reset(), start)
    envs[0].set_attr("np_random", np.random.default_rng(5))
    assert len({row.tobytes() for _ in range(2) for row in envs[0].reset()[0]}) == 6
    for call, words in (
        (lambda: envs[0].set_attr("gravity", [1, 2]), "3 envs"),
        (lambda: envs[0].set_attr("action_repeat", [1, 2, 3]), "whole batch"),
        (lambda: envs[0].get_attr("nothing"), "nothing"),
    ):
        with pytest.raises((ValueError, AttributeError), match=words):
            call()
