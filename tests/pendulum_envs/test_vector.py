import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CART_POLE, IDS, assert_same, run_python
from tests.pendulum_envs.helpers import native_and_oracle, reset_both, step_both


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize(
    "options",
    [
        {"max_episode_steps": 9},
        {"action_repeat": 23, "discrete_actions": 3, "sensors": 3},
        {"duration": 13, "observation": "pixels"},
        {
            "duration": 11,
            "starts": "anywhere",
            "pushes": 1.0,
            "push_interval": 0.1,
            "encoder_step": 0.01,
            "randomize": {"gravity": (0, 0.02), "action_delay": (0, 3), "observation_noise": (0, 0.1)},
        },
    ],
)
def test_the_batch_equals_sync_vector_env_across_episode_ends(env_id, options):
    mode = list(AutoresetMode)[IDS.index(env_id) % 3]  # each mode meets each kind of options three times
    envs = native_and_oracle(env_id, 19, mode, **options)
    envs[0].action_space.seed(0)
    reset_both(envs, 7)
    assert step_both(envs, 50) >= 19
    assert envs[0].metadata["autoreset_mode"] is envs[0].autoreset_mode is mode
    assert (envs[0].observation_space, envs[0].action_space) == (
        envs[1].observation_space,
        envs[1].action_space,
    )


@given(
    st.lists(st.integers(0, 2**63), min_size=3, max_size=3),
    st.lists(st.booleans(), min_size=3, max_size=3),
    st.integers(3, 5),
)
def test_seed_lists_and_masked_resets_cancel_a_pending_autoreset(seeds, mask, steps):
    envs = native_and_oracle(CART_POLE, 3, max_episode_steps=4)
    reset_both(envs, seeds)
    step_both(envs, steps)
    reset_both(envs, [seeds[1], None, 5], **({"reset_mask": np.array(mask)} if any(mask) else {}))
    step_both(envs, 6)
    reset_both(envs, state=[0.1, 0.2, 0.3, 0.4])
    step_both(envs, 2)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_async_vector_env(context):
    envs = (
        gym.make_vec(CART_POLE, 2, max_episode_steps=5),
        gym.make_vec(CART_POLE, 2, "async", vector_kwargs={"context": context}, max_episode_steps=5),
    )
    reset_both(envs, 0)
    assert step_both(envs, 12) == 4
    envs[1].close()


def test_outputs_are_not_overwritten_and_a_pickled_batch_goes_on():
    envs = gym.make_vec(CART_POLE, 3, max_episode_steps=2)
    envs.reset(seed=0)
    first = envs.step(np.ones((3, 1)))
    kept = pickle.dumps(first)
    envs.step(np.ones((3, 1)))
    step_both((envs, pickle.loads(pickle.dumps(envs))), 4)
    assert_same(first, pickle.loads(kept))


def test_bad_input_is_named_and_changes_nothing():
    envs = native_and_oracle(CART_POLE, 40, AutoresetMode.DISABLED, max_episode_steps=3)
    reset_both(envs, 0)
    for call, words in [
        (lambda: envs[0].step(np.vstack([np.ones((39, 1)), [np.nan]])), "finite"),
        (lambda: envs[0].step(np.ones((39, 1))), "shape"),
        (lambda: envs[0].reset(seed=[1, 2]), "seeds"),
        (lambda: envs[0].reset(options={"reset_mask": np.ones(41, bool)}), "reset_mask"),
        (lambda: envs[0].reset(options={"reset_mask": np.ones(40, int)}), "reset_mask"),
        (lambda: envs[0].reset(seed=1, options={"state": np.zeros((39, 4))}), "state"),
        (lambda: gym.make_vec(CART_POLE, 10**12), "num_envs"),
        (lambda: setattr(envs[0], "num_envs", 4000), "num_envs"),
    ]:
        with pytest.raises((ValueError, TypeError, AttributeError), match=words):
            call()
    step_both(envs, 3)
    with pytest.raises(gym.error.ResetNeeded):
        [envs[0].step(np.ones((40, 1))) for _ in range(4)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_ten_million_steps():
    code = f"""
import gymnasium as gym, pendulum_envs
envs = gym.make_vec({CART_POLE!r}, 100); envs.reset(); actions = envs.action_space.sample()
for steps in (2000, 100_000):
    for _ in range(steps): envs.step(actions)
    print(open("/proc/self/statm").read().split()[1])"""
    before, after = map(int, run_python("-c", code).split())
    assert after - before < 256  # pages
