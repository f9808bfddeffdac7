import multiprocessing
import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common import env_util
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv

from agents import make_agent, make_vec_env
from pendulum_envs.engine import threads as engine_threads
from tests.helpers import CART_DOUBLE, CART_POLE, IDS, TRIPLE, assert_same, run_python


def native_and_oracle(env_id, n, mode=AutoresetMode.NEXT_STEP, **options):
    oracle = gym.make_vec(env_id, n, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    return gym.make_vec(env_id, n, autoreset_mode=mode, **options), oracle


def reset_both(envs, seed=None, **options):
    assert_same(*(env.reset(seed=seed, options=dict(options) or None) for env in envs))


def step_both(envs, steps):
    """Returns how many episodes ended."""
    ended = 0
    for _ in range(steps):
        actions = envs[0].action_space.sample()
        ours, theirs = (env.step(actions) for env in envs)
        assert_same(ours, theirs)
        done = ours[2] | ours[3]
        ended += done.sum()
        if done.any() and envs[0].autoreset_mode is AutoresetMode.DISABLED:
            reset_both(envs, reset_mask=done)
    return ended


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


def test_the_sb3_batch_sets_constants_and_seeds_its_action_space():
    env, other = make_vec_env(CART_POLE, 3, seed=0), env_util.make_vec_env(CART_POLE, 3, seed=0)
    assert_same(env.action_space.sample(), other.action_space.sample())
    env.set_attr("pole_mass", 0.3, [1])
    for each in (env, other):
        each.env_method("set_wrapper_attr", "pole_mass", 0.3, indices=[1])
        each.env_method("set_wrapper_attr", "gravity", 5.0, indices=2)
    assert env.get_attr("pole_mass") == other.get_attr("pole_mass") == [0.1, 0.3, 0.1]
    assert_vec_envs_agree(env, other, 1001)


def test_a_restart_can_use_up_part_of_the_time_limit():
    env = make_vec_env(CART_POLE, 3, seed=0)
    env.reset()
    env.restart(np.array([2]), states=[[0, 0, 0, 0]], elapsed=[998])
    first, second = (env.step_arrays(np.zeros((3, 1))) for _ in range(2))
    assert (list(first.ended), list(second.ended)) == ([], [2])
    assert second.infos[2]["episode"]["l"] == 2 and not second.final_observations.any()


def _stepped_batch(n=20_001):
    envs = gym.make_vec(CART_DOUBLE, n)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (n, 1))
    return envs._simulator._threads, [envs.step(actions) for _ in range(40)][-1]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_threads_change_nothing_and_survive_into_workers(start_method, monkeypatch):
    monkeypatch.setattr(engine_threads, "CORES", 1)
    _, alone = _stepped_batch()
    monkeypatch.setattr(engine_threads, "CORES", 3)
    threads, shared = _stepped_batch()
    assert threads == 3
    assert_same(alone, shared)
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert_same(alone, pool.apply_async(_stepped_batch).get(120)[1])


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
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            call()
    step_both(envs, 3)
    with pytest.raises(gym.error.ResetNeeded):
        [envs[0].step(np.ones((40, 1))) for _ in range(4)]


def assert_vec_envs_agree(ours, theirs, steps):
    assert_same(ours.reset(), theirs.reset())
    ours.action_space.seed(0)
    episodes = 0
    for _ in range(steps):
        actions = np.array([ours.action_space.sample() for _ in range(ours.num_envs)])
        outcomes = [env.step(actions) for env in (ours, theirs)]
        for info in (info for outcome in outcomes for info in outcome[3] if "episode" in info):
            episodes += info["episode"].pop("t") >= 0
            info["episode"]["r"] = round(info["episode"]["r"], 4)
        assert_same(*([o[0], o[1].astype(np.float32), o[2], list(o[3])] for o in outcomes))
    assert episodes


@pytest.mark.parametrize("env_id", IDS)
def test_the_sb3_batch_equals_dummy_vec_env(env_id):
    options = {"action_repeat": 20}
    envs = (
        make_vec_env(env_id, 5, seed=3, **options),
        env_util.make_vec_env(env_id, 5, seed=3, env_kwargs=options),
    )
    assert_vec_envs_agree(*envs, 60)
    assert_same(*(env.reset_infos for env in envs))
    for env in envs:
        env.set_options([{}, {"state": np.full(len(env.get_attr("state")[0]), 0.5)}, {}, {}, {}])
    assert_same(*((env.reset(), env.get_attr("state", [1, 3])) for env in envs))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_subproc_vec_env(start_method):
    workers = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": start_method}}
    theirs = env_util.make_vec_env(f"pendulum_envs:{TRIPLE}", 2, seed=0, **workers)
    assert_vec_envs_agree(make_vec_env(TRIPLE, 2, seed=0), theirs, 305)
    theirs.close()


@pytest.mark.filterwarnings("error")
def test_sb3s_own_evaluation_reads_the_episode_statistics():
    mean, _ = evaluate_policy(make_agent("ngnet"), make_vec_env(CART_POLE, 2, seed=0), 2)
    assert mean == pytest.approx(-1000, abs=3)
    with pytest.raises(ValueError, match="CartPole-v1"):
        make_vec_env("CartPole-v1")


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
