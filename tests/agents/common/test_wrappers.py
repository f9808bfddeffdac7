"""Wrappers are named by their classes, in any process, and no env is touched."""

import functools
import threading

import gymnasium as gym
import pytest
from gymnasium import spaces, wrappers
from stable_baselines3 import A2C
from stable_baselines3.common import monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

from agents import AEStateWrapper, FastPPO, make_vec_env
from agents.common.wrappers import (
    UnreachableEnvsError,
    check_has_its_normalisers,
    trained_behind,
    wrapper_names,
    wrappers_of_each_env,
)
from tests.helpers import CART_POLE

# Forking spares each process the import of torch.
Forked = functools.partial(SubprocVecEnv, start_method="fork")
both_batches = pytest.mark.parametrize("batch", [DummyVecEnv, Forked])


class Rig(gym.Env):
    """It can be neither copied nor pickled, and counts what is done to it."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.port = threading.Lock()
        self.calls = 0

    def reset(self, **kwargs):
        self.calls += 1
        return self.observation_space.sample(), {}

    def step(self, action):
        self.calls += 1
        return self.observation_space.sample(), 0.0, False, False, {}


class Monitor(gym.Wrapper):
    """A namesake of SB3's."""


class Limit(wrappers.TimeLimit):
    pass


class Unprintable(gym.Wrapper):
    def __str__(self):
        raise NotImplementedError


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class DoubledAndNegated(Doubled):
    def step(self, action):
        return super().step(-action)


class Clipped(VecNormalize):
    pass


@both_batches
def test_each_wrapper_of_each_env_is_named_and_no_env_is_touched(batch):
    class Local(gym.Wrapper):
        """Pickle cannot name this class."""

    envs = batch(
        [
            Rig,
            lambda: Unprintable(monitor.Monitor(Monitor(Rig()))),
            lambda: Local(Limit(Doubled(DoubledAndNegated(Rig())), 5)),
        ]
    )
    assert wrapper_names(VecMonitor(envs)) == [
        "VecMonitor",
        "custom Unprintable",
        "Monitor",
        "custom Monitor",
        "custom Local",
        "custom Limit",
        "RewardWrapper",
        "custom DoubledAndNegated",
    ]
    assert envs.get_attr("calls") == [0, 0, 0]
    assert envs.env_method("has_wrapper_attr", "_pendulum_rl_wrappers") == [False] * 3
    envs.close()


def fail(wrapper, inner):
    raise KeyError("no such thing")


def test_an_error_in_another_process_does_not_end_it():
    envs = Forked([lambda: Monitor(Rig())])
    with pytest.raises(UnreachableEnvsError, match="no such thing"):
        wrappers_of_each_env(envs, fail)
    assert envs.reset().shape == (1, 2)
    envs.close()


def test_processes_that_are_busy_or_closed_are_left_alone():
    envs = VecNormalize(Forked([lambda: Monitor(Rig())]))
    envs.reset()
    envs.step_async([[0.0]])
    assert wrapper_names(envs) == ["VecNormalize"]
    assert envs.step_wait()[0].shape == (1, 2)
    assert wrapper_names(envs) == ["VecNormalize", "custom Monitor"]
    envs.close()
    assert wrapper_names(envs) == ["VecNormalize"]


def test_a_subclass_of_a_batch_is_named_and_a_normaliser_of_rewards_is_not():
    class Batch(DummyVecEnv):
        pass

    assert wrapper_names(Batch([Rig])) == ["custom Batch"]
    assert wrapper_names(VecNormalize(make_vec_env(CART_POLE), norm_obs=False)) == []
    assert wrapper_names(None) == []


def test_an_agent_learns_in_a_vec_env_of_any_kind():
    """The agent behind an encoder has one that is neither a batch nor a wrapper."""
    agent = AEStateWrapper(FastPPO, make_vec_env(CART_POLE), agent_kwargs={"n_steps": 64})
    assert agent.learn(64).num_timesteps == 64


@pytest.mark.parametrize(
    ("algorithm", "make_env", "normaliser"),
    [
        (FastPPO, lambda: VecNormalize(DummyVecEnv([Rig])), "VecNormalize"),
        (FastPPO, lambda: Clipped(DummyVecEnv([Rig])), "VecNormalize"),
        (FastPPO, lambda: Forked([lambda: wrappers.NormalizeObservation(Rig())]), "NormalizeObservation"),
        (A2C, lambda: VecNormalize(DummyVecEnv([Rig])), "VecNormalize"),
    ],
)
def test_a_model_file_remembers_its_normaliser(algorithm, make_env, normaliser):
    env = make_env()
    agent = algorithm("MlpPolicy", env, n_steps=64).learn(64)
    agent.save("model")
    assert trained_behind(algorithm.load("model")) == trained_behind(agent) == wrapper_names(env)
    check_has_its_normalisers(algorithm.load("model", env))
    check_has_its_normalisers(algorithm.load("model"), also_present=(normaliser,))
    with pytest.raises(ValueError, match=f"behind a {normaliser}"):
        check_has_its_normalisers(algorithm.load("model"))
    env.close()
