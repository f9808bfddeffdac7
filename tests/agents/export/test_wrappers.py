"""Each wrapper goes into the file, is known to be harmless, or is refused by name."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from stable_baselines3 import A2C, SAC
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from agents import RECIPES, FastPPO, export_policy, make_vec_env
from agents.export.controller import Controller
from agents.export.wrappers import carry_wrappers, harmless_names
from tests.agents.export.helpers import Plain, assert_refused, in_onnxruntime, small, stirred, vectors
from tests.helpers import CART_POLE

# Forking spares each process the import of torch.
Forked = functools.partial(SubprocVecEnv, start_method="fork")


class Halved(gym.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation / 2, *rest


class VecHalved(VecEnvWrapper):
    def reset(self):
        return self.venv.reset() / 2

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations / 2, *rest


class Shaped(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1, *rest


class Negated(gym.Wrapper):
    def step(self, action):
        return self.env.step(-action)


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class TimeLimit(Negated):
    """A namesake of Gymnasium's."""


class Clipped(VecNormalize):
    pass


def normalised():
    return wrappers.NormalizeObservation(Plain(spaces.Box(-np.inf, np.inf, (6,)), spaces.Box(-1, 1)))


def reloaded(agent, env=None):
    agent.save("model")
    return type(agent).load("model", env)


def trained(env, algorithm=FastPPO):
    return algorithm("MlpPolicy", env, n_steps=64, seed=0).learn(64)


def off_policy(env):
    return small(SAC, env).learn(5)


def cart_poles():
    return make_vec_env(CART_POLE)


REFUSED = {
    "VecFrameStack": lambda: small(A2C, VecFrameStack(cart_poles(), 2)),
    "FrameStackObservation": lambda: small(A2C, wrappers.FrameStackObservation(vectors(), 2)),
    "TransformObservation": lambda: small(A2C, wrappers.TransformObservation(vectors(), np.sin, None)),
    "RescaleAction, which changes the actions": lambda: small(A2C, wrappers.RescaleAction(vectors(), 0, 1)),
    "custom Halved": lambda: small(A2C, Doubled(Halved(vectors()))),
    "VecHalved": lambda: small(A2C, VecHalved(cart_poles())),
    "custom Negated": lambda: small(A2C, Negated(vectors())),
    "export custom Negated": lambda: small(A2C, Forked([vectors, lambda: Negated(vectors())])),
    "custom TimeLimit": lambda: small(A2C, TimeLimit(vectors())),
    "custom Clipped": lambda: small(A2C, Clipped(cart_poles())),
    "wrapped differently": lambda: small(A2C, DummyVecEnv([normalised, lambda: normalised().unwrapped])),
    # What a model file has lost.
    "A2C was trained behind a VecNormalize": lambda: reloaded(trained(VecNormalize(cart_poles()), A2C)),
    "behind a VecNormalize": lambda: reloaded(trained(VecNormalize(cart_poles())), cart_poles()),
    "behind a NormalizeObservation": lambda: reloaded(trained(normalised()), normalised().unwrapped),
    "behind custom Negated": lambda: reloaded(trained(Negated(vectors())), vectors()),
    "SAC: it has no env": lambda: reloaded(off_policy(VecNormalize(cart_poles()))),
    "A2C: it has no env": lambda: reloaded(trained(normalised(), A2C)),
    "its NormalizeObservation is new": lambda: reloaded(off_policy(normalised()), normalised()),
    "its VecNormalize is new": lambda: reloaded(
        off_policy(VecNormalize(cart_poles())), VecNormalize(cart_poles())
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_the_file_would_lack_is_refused_by_name(cause):
    agent = REFUSED[cause]()
    assert_refused(agent, cause)
    if agent.env is not None:
        agent.env.close()


def test_a_wrapper_of_rewards_is_no_obstacle_and_a_bare_policy_has_none():
    env = wrappers.TimeLimit(wrappers.NormalizeReward(Doubled(vectors())), 5)
    assert Controller(small(A2C, VecCheckNan(DummyVecEnv([lambda: env, vectors])))).input_space.shape == (6,)
    assert Controller(REFUSED["VecFrameStack"]().policy).input_space.shape == (8,)


@pytest.mark.parametrize("declared", [Shaped, "Shaped"])
def test_a_user_vouches_for_one_class_at_a_time(declared):
    harmless = harmless_names([declared])
    agent = trained(Shaped(vectors()))
    assert_refused(agent, r'harmless=\["Shaped"\]')
    assert Controller(agent, harmless).input_space.shape == (6,)
    assert Controller(reloaded(agent), harmless).input_space.shape == (6,)
    assert_refused(small(A2C, Shaped(Halved(vectors()))), "export custom Halved", harmless=[declared])
    assert_refused(small(A2C, type("Other", (Shaped,), {})(vectors())), "Other", harmless=[declared])


def test_a_declaration_that_cannot_be_true_is_refused():
    assert_refused(REFUSED["VecFrameStack"](), "changes the observations", harmless=[VecFrameStack])
    assert_refused(None, "VecNormalize is not harmless", harmless=[VecNormalize])
    assert_refused(None, "must be a list", harmless="Shaped")
    assert_refused(None, "classes or their names", harmless=[Shaped(vectors())])


def test_normalisers_in_other_processes_are_carried():
    envs = VecNormalize(VecMonitor(Forked([normalised, lambda: Doubled(normalised())])))
    agent = stirred(trained(envs, A2C))
    act = in_onnxruntime(export_policy(agent, "p.onnx").path)
    envs.training = False
    envs.env_method("set_wrapper_attr", "update_running_mean", False)
    observations = np.random.default_rng(0).normal(size=(20, 6))
    inputs = envs.normalize_obs(envs.env_method("observation", observations, indices=0)[0])
    np.testing.assert_allclose(act(observations), agent.predict(inputs, deterministic=True)[0], atol=1e-5)
    envs.close()


def test_after_close_only_an_agent_that_remembers_its_wrappers_is_exported():
    envs = VecNormalize(Forked([lambda: Doubled(vectors())]))
    ours = trained(envs)
    theirs = trained(envs, A2C)
    envs.close()
    assert export_policy(ours, "p.onnx").period is None
    assert_refused(theirs, "SubprocVecEnv is closed")


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if recipe.training_wrapper])
def test_the_wrappers_of_every_recipe_are_known(name):
    env = RECIPES[name].replace(n_envs=2).make_env()
    stages, _ = carry_wrappers(A2C("MlpPolicy", env, _init_setup_model=False))
    assert len(stages) == (isinstance(env, VecNormalize) and env.norm_obs)
