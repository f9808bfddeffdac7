"""FastPPO as SB3 users meet it."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import (
    DivergenceError,
    EpisodeCallback,
    FastPPO,
    SwingUpFeatures,
    SwingUpTraining,
    evaluate,
    make_vec_env,
)
from agents.batch.vec_env import NativeVecEnv
from agents.ppo.policy import FastPolicy
from tests.helpers import CART_DOUBLE, CART_POLE, assert_same, same_weights

PROBES = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)


def batch(n_envs=19):
    return make_vec_env(CART_DOUBLE, n_envs, max_episode_steps=48)


def build(env=None, **settings):
    return FastPPO("MlpPolicy", env or batch(), **{"seed": 0, "n_epochs": 2} | settings)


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


class Bandit(gym.Env):
    """Episodes of one step, with a reward for the action that the observation asks for."""

    def __init__(self, observation_space, action_space, observations, best):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.best = observations, best

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.case = self.np_random.integers(2)
        return self.observations[self.case], {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observations[self.case], -np.abs(action - self.best[self.case]).sum(), True, False, {}


@pytest.mark.parametrize(("env_id", "goal"), [("Pendulum-v1", -200), ("CartPole-v1", 475)])
def test_the_defaults_solve_gymnasiums_tasks(env_id, goal):
    agent = FastPPO("MlpPolicy", env_util.make_vec_env(env_id, 8), seed=0).learn(60_000)
    assert evaluate(agent, env_id, 50).mean_return > goal


@pytest.mark.parametrize(
    ("observation_space", "observations", "action_space", "best"),
    [
        (
            spaces.Box(0, 1e6, (2, 1), float),
            [[[5e5], [3]], [[5.01e5], [3]]],
            spaces.Discrete(3, start=-4),
            [-4, -2],
        ),
        (spaces.Discrete(2), [0, 1], spaces.Box(100, 104, (2, 1)), [[[101], [103]], [[103], [102]]]),
        (
            spaces.Box(0, 255, (4, 4, 1), np.uint8),
            np.eye(2, 16).reshape(2, 4, 4, 1) * 9,
            spaces.Discrete(20),
            [19, 3],
        ),
    ],
)
def test_other_spaces_and_scales(observation_space, observations, action_space, best):
    observations, best = np.array(observations, observation_space.dtype), np.array(best)
    env = env_util.make_vec_env(lambda: Bandit(observation_space, action_space, observations, best), 8)
    agent = build(env, n_steps=32, n_epochs=8).learn(6000)
    np.testing.assert_allclose(agent.predict(observations, deterministic=True)[0], best, atol=0.3)


@pytest.mark.parametrize("wrap", [lambda env: env, SwingUpTraining])
def test_the_fast_path_gives_the_bits_and_infos_of_the_ordinary_one(wrap):
    callbacks = EpisodeRecorder(), Recorder()
    fast, slow = (build(wrap(batch())).learn(3000, callback) for callback in callbacks)
    assert callbacks[0].n_calls * 2 < callbacks[1].n_calls == slow.num_timesteps // 19
    assert same_weights(fast, slow) and not same_weights(fast, build(wrap(batch()), seed=1).learn(3000))
    assert_same(*(callback.endings for callback in callbacks))
    assert_same(*([(e["r"], e["l"]) for e in agent.ep_info_buffer] for agent in (fast, slow)))


def test_the_number_of_threads_changes_no_bit():
    def learn(threads):
        th.set_num_threads(threads)
        return build(batch(700), batch_size=3000, policy_kwargs={"net_arch": [128, 128]}).learn(30_000)

    try:
        assert same_weights(learn(3), learn(1))
    finally:
        th.set_num_threads(1)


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


def test_an_extractor_with_weights_is_refused():
    env = Bandit(spaces.Box(0, 255, (1, 40, 40), np.uint8), spaces.Discrete(2), None, None)
    with pytest.raises(ValueError, match="features_extractor_class"):
        build(env, policy_kwargs={"features_extractor_class": NatureCNN})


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


class Miscounted(FlattenExtractor):
    def forward(self, observations):
        return observations.repeat(1, 50)


class Overriding(FastPolicy):
    def forward(self, *args, **kwargs):
        return super().forward(*args, **kwargs)


class Erasing(BaseCallback):
    def _on_step(self):
        return self.locals["values"].cpu().shape == self.locals["obs_tensor"].shape[:1]

    def _on_rollout_end(self):
        self.model.rollout_buffer.actions[:] = 0


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (lambda: build(policy_kwargs={"features_extractor_class": Miscounted}).learn(1), "features_dim"),
        (lambda: FastPPO(Overriding, batch()), "override of forward"),
        (lambda: (a := build()).policy.towers[0].requires_grad_(False) and a.learn(1), "requires_grad"),
        (lambda: (a := build()).policy.towers[0].append(th.nn.Tanh()) and a.learn(1), "Tanh"),
        (lambda: build().learn(1, Erasing()), "read-only"),
        (
            lambda: build(
                VecNormalize(batch()), policy_kwargs={"features_extractor_class": SwingUpFeatures}
            ).learn(1),
            "norm_obs",
        ),
    ],
)
def test_what_the_kernels_would_pass_over_is_refused(start, words):
    with pytest.raises((TypeError, ValueError), match=words):
        start()


@pytest.mark.parametrize("discrete_actions", [None, 5])
@pytest.mark.parametrize(
    "policy_kwargs",
    [
        {},
        {"normalize_features": False, "net_arch": []},
        {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}},
    ],
)
def test_predict_in_numpy_gives_what_sb3s_gives_in_torch(discrete_actions, policy_kwargs):
    env = make_vec_env(CART_DOUBLE, 19, discrete_actions=discrete_actions)
    policy = build(env, policy_kwargs=policy_kwargs).learn(1000).policy
    policy.linears()[0][-1].weight.data *= 30  # past the limits, and with no word to the policy
    for seen in (PROBES, PROBES[0], PROBES[:1], 100 * PROBES.astype(float)):
        ours, theirs = (
            kind.predict(policy, seen, deterministic=True)[0] for kind in (FastPolicy, BasePolicy)
        )
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_predict_refuses_an_observation_that_is_not_finite():
    with pytest.raises(ValueError, match="NaN or infinite"):
        build().predict(np.array([np.inf, 0, 0, 0, 0, 0]), deterministic=True)
