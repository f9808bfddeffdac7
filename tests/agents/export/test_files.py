"""Exports agree with `predict`, in runtimes that these tests set up themselves."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch as th
from gymnasium import spaces, wrappers
from sb3_contrib import ARS, QRDQN, TQC
from stable_baselines3 import A2C, PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecNormalize

from agents import (
    RECIPES,
    AEStateWrapper,
    FastPPO,
    NGnetActorCritic,
    PlanImitation,
    SwingUpFeatures,
    evaluate,
    export_policy,
    make_agent,
    make_vec_env,
)
from tests.agents.export.helpers import (
    Plain,
    assert_refused,
    build_for_avr,
    compiled,
    in_onnxruntime,
    many_operators,
    small,
    stirred,
    vectors,
    with_features,
)
from tests.helpers import CART_DOUBLE, CART_POLE, ROOT, same_weights

STORED = ROOT / "tests/stored/v1"


MIRRORED = {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}}


def convolutional():
    nn, frames = th.nn, Plain(spaces.Box(0, 255, (11, 14, 3), np.uint8), spaces.Box(-1, 1, (1,)))
    layers = nn.Sequential(
        *(nn.Conv2d(3, 5, 3, (1, 2), padding=1), nn.BatchNorm2d(5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(5, 2, (2, 1), dilation=2, bias=False), nn.AvgPool2d(2), nn.Flatten(), nn.Dropout()),
    )
    return with_features(layers, frames, size=2)


def offset_and_normalised():
    env = Plain(spaces.Box(1000, 1000.1, (3,)), spaces.Box(-1, 1, (1,)))
    env = wrappers.NormalizeObservation(env)
    env.obs_rms.mean[:], env.obs_rms.var[:] = 1000.05, 1e-3
    return small(A2C, env)


AGENTS = {
    "ngnet placed behind VecNormalize": lambda: stirred(
        NGnetActorCritic(
            "NGnetPolicy", VecNormalize(make_vec_env(CART_POLE)), grid="incremental", seed=0
        ).learn(8000)
    ),
    "autoencoder": lambda: stirred(
        AEStateWrapper("NGnetPolicy", make_vec_env(CART_POLE), raw_actor=False, latent_dim=2, seed=0)
    ),
    "imitation": lambda: stirred(PlanImitation.load(STORED / "imitation", make_vec_env(CART_POLE)), 1.0),
    "dqn recipe": lambda: stirred(make_agent("dqn", 0, **{"policy_kwargs.net_arch": [10]}), 1.0),
    "FastPPO mirrored": lambda: small(FastPPO, make_vec_env(CART_DOUBLE), **MIRRORED),
    "FastPPO choices": lambda: small(FastPPO, vectors(spaces.Discrete(5, start=-2))),
    "FastPPO several choices": lambda: small(
        FastPPO, vectors(spaces.MultiDiscrete([3, 2, 4], start=[0, 5, -1]))
    ),
    "FastPPO switches": lambda: small(FastPPO, vectors(spaces.MultiBinary(3))),
    "FastPPO whole numbers": lambda: small(FastPPO, vectors(spaces.Box(-3, 3, (2,), np.int64)), 1.0),
    "FastPPO of choices": lambda: small(FastPPO, Plain(spaces.Discrete(4, start=1), spaces.Box(-1, 1))),
    "PPO gSDE just trained": lambda: stirred(
        PPO(
            "MlpPolicy",
            VecNormalize(make_vec_env(CART_POLE), clip_obs=1.5),
            **{"n_steps": 64, "n_epochs": 1, "use_sde": True, "seed": 0},
            policy_kwargs={"squash_output": True, "net_arch": [7]},
        ).learn(64)
    ),
    "PPO of choices": lambda: small(
        PPO, Plain(spaces.MultiDiscrete([4, 5]), spaces.MultiDiscrete([3, 2])), 1
    ),
    "A2C far from 0": offset_and_normalised,
    "SAC": lambda: small(SAC, vectors()),
    "TD3": lambda: small(TD3, vectors()),
    "TQC gSDE": lambda: small(TQC, vectors(), use_sde=True),
    "QRDQN": lambda: small(QRDQN, vectors(spaces.Discrete(3)), 1.0, n_quantiles=5),
    "ARS": lambda: small(ARS, vectors()),
    "convolutions": convolutional,
    "many operators": lambda: with_features(many_operators),
}


def visited(agent, steps=200):
    """The bare env's observations under random actions, some with noise, and the agent's actions."""
    env, normaliser = agent.env.unwrapped, agent.get_vec_normalize_env()
    normalise = normaliser.normalize_obs if normaliser else np.asarray
    if hasattr(env, "envs"):
        observations = np.array([env.envs[0].unwrapped.reset()[0] for _ in range(steps)])
        if isinstance(inner := env.envs[0].env, wrappers.NormalizeObservation):
            inner.update_running_mean, normalise = False, inner.observation
    else:
        env.seed(0), env.action_space.seed(0), env.reset()
        actions = ([env.action_space.sample()] * env.num_envs for _ in range(steps))
        observations = np.array([env.step(np.array(action))[0][0] for action in actions])
        observations[1::2] += np.random.default_rng(0).normal(0, 2, observations[1::2].shape)
    return observations, agent.predict(normalise(observations), deterministic=True)[0]


@pytest.mark.parametrize("name", AGENTS)
def test_both_formats_agree_with_predict(name, convert_once):
    agent = AGENTS[name]()
    observations, wanted = visited(agent)
    assert wanted.std() > 1e-3
    export_policy(agent, "p.onnx"), export_policy(agent, "p.c")
    assert sorted(path.name for path in Path().iterdir()) == ["p.c", "p.onnx"]
    run, act = in_onnxruntime("p.onnx"), compiled("p.c", wanted.shape[1:])
    for count in (1, 2, len(wanted)):
        assert run(observations[:count]).shape == wanted[:count].shape
        np.testing.assert_allclose(run(observations[:count]), wanted[:count], rtol=0, atol=1e-4)
    np.testing.assert_allclose([act(row) for row in observations], wanted, rtol=0, atol=1e-4)
    onnx.checker.check_model("p.onnx", full_check=True)
    assert onnx.load("p.onnx").ir_version == 8
    if shutil.which("avr-gcc"):
        assert build_for_avr("p.c") <= 4 * (observations[0].size + wanted[0].size) + 16  # no weights in RAM
    assert str(ROOT).encode() not in Path("p.onnx").read_bytes()


@pytest.mark.parametrize("name", ["cart-pole", "furuta"])
def test_a_c_file_alone_solves_a_fast_ppo_recipe(name):
    recipe = RECIPES[name]
    export_policy(recipe.build(0).learn(recipe.total_timesteps), "p.c")
    assert evaluate(compiled("p.c"), recipe.env_id).solved


def test_exporting_changes_nothing_in_a_training():
    agents = []
    for exporting in (False, True):
        agent = A2C("MlpPolicy", VecNormalize(make_vec_env(CART_POLE)), seed=0).learn(10)
        if exporting:
            export_policy(agent, "p.onnx")
        agents.append(agent.learn(10, reset_num_timesteps=False))
    assert same_weights(*agents)


def test_a_path_must_name_a_format():
    Path("folder.c").mkdir()
    for path, cause in (("p.h", ".onnx or .c"), ("", ".onnx or .c"), ("folder.c", "is a folder")):
        with pytest.raises((ValueError, OSError), match=cause):
            export_policy(None, path)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert export_policy(small(A2C, vectors()), "~/p.onnx").path == tmp_path / "home/p.onnx"
    assert list(tmp_path.glob("*/*")) == [tmp_path / "home/p.onnx"]


@pytest.mark.parametrize("period", [0, -0.01, float("nan"), float("inf"), "0.01"])
def test_a_period_must_be_a_positive_number(period):
    assert_refused(None, "period", period=period)
