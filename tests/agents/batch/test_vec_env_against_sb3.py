"""The native batch as an SB3 `VecEnv`, against SB3's own."""

import numpy as np
import pytest
from stable_baselines3.common import env_util
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv

from agents import make_agent, make_vec_env
from tests.helpers import CART_POLE, IDS, TRIPLE, assert_same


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
