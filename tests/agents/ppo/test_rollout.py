"""The rollout, as callbacks see it."""

import copy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper

from agents import FastPPO, make_vec_env
from tests.agents.ppo.helpers import Bandit, Noise, On, batch, build
from tests.helpers import CART_DOUBLE, same_weights


def test_only_a_time_limit_is_bootstrapped():
    class Check(BaseCallback):
        expected, kinds = [], set()

        def _on_step(self):
            rewards = self.locals["rewards"].copy()
            for env in np.flatnonzero(self.locals["dones"]):
                info = self.locals["infos"][env]
                value = self.model.policy.predict_values(th.as_tensor(info["terminal_observation"][None]))
                rewards[env] += 0.99 * value.item() * info["TimeLimit.truncated"]
                self.kinds.add(info["TimeLimit.truncated"])
            self.expected.append(rewards)
            return True

    env = make_vec_env(CART_DOUBLE, 19, max_episode_steps=30, track_limit=0.2)
    agent = build(env, precision="float32").learn(3000).learn(1, check := Check())
    assert check.kinds == {True, False}
    np.testing.assert_allclose(agent.rollout_buffer.rewards, check.expected, rtol=1e-4, atol=1e-4)


DICT = spaces.Dict(
    place=spaces.Box(-1, 1, (2, 2)),
    gear=spaces.Discrete(3, start=1),
    camera=spaces.Box(0, 255, (1, 4, 4), np.uint8),
)


def test_a_callback_can_keep_the_locals_and_they_are_in_the_envs_units():
    steps = []
    agent = build(env_util.make_vec_env("Pendulum-v1", 3), n_steps=16, learning_rate=0.0, precision="float32")
    agent.learn(48).learn(96, On(step=lambda callback: steps.append(dict(callback.locals))))
    assert max(np.abs(step["actions"]).max() for step in steps) > 2
    for step in steps:
        np.testing.assert_allclose(step["actions"].clip(-2, 2), step["clipped_actions"], atol=1e-6)
        with th.no_grad():
            values, log_probs, _ = agent.policy.evaluate_actions(
                step["obs_tensor"], th.tensor(step["actions"])
            )
        np.testing.assert_allclose(step["values"], values[:, 0], rtol=1e-4)
        np.testing.assert_allclose(step["log_probs"], log_probs, atol=1e-4)


@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (3,)), DICT], ids=["box", "dict"])
def test_a_callback_can_draw_minibatches_and_the_update_is_the_same(space):
    def learn(callback):
        env = env_util.make_vec_env(lambda: Noise(copy.deepcopy(space)), 3)
        return FastPPO("MultiInputPolicy", env, n_steps=10, precision="float32", seed=0).learn(60, callback)

    def check(callback):
        (samples,) = callback.model.rollout_buffer.get()
        with th.no_grad():
            log_probs = callback.model.policy.evaluate_actions(samples.observations, samples.actions)[1]
        assert len(log_probs) == 30
        np.testing.assert_allclose(samples.old_log_prob, log_probs, atol=1e-5)

    assert same_weights(learn(On(rollout_end=check)), learn(None))


@pytest.mark.parametrize("policy_kwargs", [{}, {"features_extractor_class": CombinedExtractor}])
def test_dict_observations_are_learned_from_and_saved(policy_kwargs):
    space = spaces.Dict(size=spaces.Box(0, 1, (2,)), gear=spaces.Discrete(2, start=1))
    cases = [{"size": np.zeros(2, np.float32), "gear": gear} for gear in (1, 2)]
    env = env_util.make_vec_env(lambda: Bandit(space, spaces.Discrete(3), cases, [2, 0]), 8)
    FastPPO("MultiInputPolicy", env, n_steps=32, policy_kwargs=policy_kwargs, seed=0).learn(2000).save(
        "model"
    )
    agent = FastPPO.load("model", env)
    assert [agent.predict(case, deterministic=True)[0] for case in cases] == [2, 0]
    assert agent.learn(1).num_timesteps == 256


@pytest.mark.parametrize("change", [lambda batch: batch[:, :2], lambda batch: batch[:1], np.transpose])
def test_observations_of_another_shape_are_refused(change):
    class Reshaping(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return change(observations), *rest

    with pytest.raises(ValueError, match="observation_space has shape"):
        build(Reshaping(batch())).learn(1)
