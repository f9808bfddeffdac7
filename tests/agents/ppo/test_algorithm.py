"""FastPPO as SB3 users meet it."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import (
    DivergenceError,
    EpisodeCallback,
    FastPPO,
    SwingUpTraining,
    evaluate,
    make_agent,
    make_vec_env,
)
from agents.batch.vec_env import NativeVecEnv
from agents.ppo.policy import FastPolicy
from tests.agents.ppo.helpers import PROBES, On, batch, build
from tests.helpers import CART_POLE, assert_same, same_weights


class Recorder(BaseCallback):
    def _on_training_start(self):
        self.endings = []

    def _on_step(self):
        if self.locals["dones"].any():
            infos = [info | {"episode": info.get("episode", {}) | {"t": 0}} for info in self.locals["infos"]]
            self.endings.append((self.num_timesteps, self.locals["rewards"], self.locals["new_obs"], infos))
        return True


class EpisodeRecorder(EpisodeCallback, Recorder):
    pass


@pytest.mark.parametrize(("env_id", "goal"), [("Pendulum-v1", -200), ("CartPole-v1", 475)])
def test_the_defaults_solve_gymnasiums_tasks(env_id, goal):
    agent = FastPPO("MlpPolicy", env_util.make_vec_env(env_id, 8), seed=0).learn(60_000)
    assert evaluate(agent, env_id, 50).mean_return > goal


@pytest.mark.parametrize("wrap", [lambda env: env, SwingUpTraining])
def test_the_fast_path_gives_the_bits_and_infos_of_the_ordinary_one(wrap):
    callbacks = EpisodeRecorder(), Recorder()
    fast, slow = (build(wrap(batch())).learn(3000, callback) for callback in callbacks)
    assert callbacks[0].n_calls * 2 < callbacks[1].n_calls == slow.num_timesteps // 19
    assert same_weights(fast, slow) and not same_weights(fast, build(wrap(batch()), seed=1).learn(3000))
    assert_same(*(callback.endings for callback in callbacks))
    assert_same(*([(e["r"], e["l"]) for e in agent.ep_info_buffer] for agent in (fast, slow)))


@pytest.mark.parametrize("base", [VecEnvWrapper, SwingUpTraining, NativeVecEnv])
def test_a_users_wrapper_or_subclass_sees_every_step(base):
    class Counting(base):
        steps = 0

        def reset(self):
            return self.venv.reset() if base is VecEnvWrapper else super().reset()

        def step_wait(self):
            self.steps += 1
            return self.venv.step_wait() if base is VecEnvWrapper else super().step_wait()

    env = Counting(batch().batch if base is NativeVecEnv else batch())
    assert build(env).learn(1500).num_timesteps == 19 * env.steps


def test_saving_and_loading_keep_the_policy_and_the_optimiser():
    agent = build(learning_rate=1e-3).learn(3000)
    agent.save("model")
    agent.policy.save("policy.pt")
    loaded = FastPPO.load("model", batch())
    for other in (loaded, FastPolicy.load("policy.pt")):
        assert_same(*(model.predict(PROBES, deterministic=True)[0] for model in (agent, other)))
    assert loaded.moments.values.any() and loaded.moments.values.equal(agent.moments.values)
    assert loaded.learn(1, reset_num_timesteps=False).num_timesteps > agent.num_timesteps
    assert not same_weights(agent, loaded)
    assert FastPPO.load("model", batch(3)).learn(100).n_envs == 3


def test_sb3s_callbacks_normalisation_and_tensorboard(tmp_path):
    agent = build(
        VecNormalize(make_vec_env(CART_POLE, 4, max_episode_steps=50)), n_steps=64, tensorboard_log="logs"
    )
    agent.learn(10_000, [StopTrainingOnMaxEpisodes(3), CheckpointCallback(100, "saves")], progress_bar=True)
    assert agent.num_timesteps == 600
    assert FastPPO.load("saves/rl_model_400_steps").num_timesteps == 400
    events = EventAccumulator(str(tmp_path / "logs" / "FastPPO_1")).Reload()
    assert [event.step for event in events.Scalars("rollout/ep_rew_mean")] == [256, 512]
    assert [event.step for event in events.Scalars("train/approx_kl")] == [512]


@pytest.mark.parametrize(
    "setting",
    [
        {"gamma": 0.5}, {"gae_lambda": 0.5}, {"clip_range": 0.01}, {"clip_range_vf": 1e-5}, {"ent_coef": 0.1},
        {"vf_coef": 0.1}, {"max_grad_norm": 1e-3}, {"target_kl": 1e-6}, {"normalize_advantage": False},
        {"learning_rate": 1e-4}, {"batch_size": 1}, {"optimizer": "adam"},
        {"policy_kwargs": {"log_std_init": -2}},
    ],
    ids=str,
)  # fmt: skip
def test_a_setting_takes_effect(setting):
    assert not same_weights(build(n_steps=8).learn(300), build(n_steps=8, **setting).learn(300))


@pytest.mark.parametrize(
    "setting",
    [
        {"gamma": 2}, {"n_steps": 0}, {"batch_size": 1.5}, {"learning_rate": -1}, {"max_grad_norm": 0},
        {"clip_range_vf": 0}, {"use_sde": True}, {"device": "cuda"}, {"optimizer": "sgd"},
        {"precision": "half"}, {"rollout_buffer_class": dict},
        {"policy_kwargs": {"activation_fn": th.nn.Tanh}},
        {"policy_kwargs": {"net_arch": [0]}}, {"policy_kwargs": {"optimizer_class": th.optim.SGD}},
    ],
    ids=str,
)  # fmt: skip
def test_a_setting_is_refused_by_name(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting.get("policy_kwargs", setting)))):
        build(**setting)


def test_a_setting_that_comes_later_takes_effect_or_is_refused():
    settings = {"gamma": 0.5, "gae_lambda": 0.5, "clip_range": 0.01, "batch_size": 50, "optimizer": "adam"}
    settings |= {"n_steps": 5, "precision": "float32"}
    build().save("model")
    later = FastPPO.load("model", batch(), **settings).learn(300)
    build(**settings).save("model")
    assert same_weights(later, FastPPO.load("model", batch()).learn(300))
    for name, value in (("n_steps", 0), ("gamma", 2), ("use_sde", True)):
        with pytest.raises(ValueError, match=name):
            setattr(later, name, value)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    ("wrap", "settings"),
    [
        (lambda env: gym.wrappers.TransformReward(env, lambda _: np.nan), {}),
        (lambda env: gym.wrappers.TransformObservation(env, lambda seen: seen * np.nan, None), {}),
        (lambda env: env, {"learning_rate": 1e30}),
    ],
)
def test_divergence_raises_and_leaves_finite_weights(wrap, settings):
    agent = build(wrap(gym.make(CART_POLE)), n_steps=64, **settings)
    with pytest.raises(DivergenceError):
        agent.learn(500)
    assert np.isfinite(agent.policy.parameters_to_vector()).all()


def test_open_sizes_follow_the_envs_and_the_default_rate_starts_afresh_in_each_call():
    FastPPO("MlpPolicy", batch(1), batch_size=300).save("model")
    agent, rates = FastPPO.load("model", batch(64)), []
    assert (agent.n_steps, agent.batch_size) == (32, 300)
    for _ in range(2):
        rates.append(agent.learn(2000, reset_num_timesteps=False).logger.name_to_value["train/learning_rate"])
    assert rates == pytest.approx([3e-3] * 2)


def test_the_defaults_find_the_goal_where_every_step_costs_the_same():
    agent = FastPPO("MlpPolicy", env_util.make_vec_env("Acrobot-v1", 4), seed=0).learn(25_000)
    assert np.mean([episode["r"] for episode in agent.ep_info_buffer][-10:]) > -150


def rates_of(agent, *pieces):
    """The rate of each update, over calls of `learn` that make up one training."""
    rates = []

    def note(_=None):
        rates.append(agent.logger.name_to_value.get("train/learning_rate"))

    for steps in pieces:
        agent.learn(steps, On(rollout_start=note), log_interval=None, reset_num_timesteps=False)
        note()
    return [rate for rate in rates if rate is not None]


def test_the_default_rate_runs_over_the_budget_through_pieces_and_files():
    agent = make_agent("fast-ppo", total_timesteps=400, n_envs=4, n_steps=25)
    rates = rates_of(agent, 100, 100)
    agent.save("model")
    rates += rates_of(FastPPO.load("model", agent.env), 200)
    assert rates == pytest.approx(np.linspace(3e-3, 3e-5, 5)[:4])


def test_a_recipe_in_pieces_is_the_recipe_in_one_call_and_ends_with_its_budget():
    whole, pieces = (make_agent("cart-pole", seed=0, n_envs=64, total_timesteps=5000) for _ in range(2))
    whole.learn(5000)
    while pieces.num_timesteps < 5000:
        pieces.learn(600, reset_num_timesteps=False)
    assert whole.num_timesteps == pieces.num_timesteps == 64 * math.ceil(5000 / 64)
    assert same_weights(whole, pieces)


def test_an_assigned_schedule_takes_effect_and_is_saved():
    agent = build(n_steps=2)
    agent.lr_schedule = lambda remaining: 1e-4 * (1 + remaining)
    agent.save("model")
    for model in (agent, FastPPO.load("model", batch())):
        assert rates_of(model, 76) == pytest.approx([1.5e-4, 1e-4])


def test_a_model_without_an_env_says_so():
    build().save("model")
    with pytest.raises(ValueError, match="no env"):
        FastPPO.load("model").learn(1)
