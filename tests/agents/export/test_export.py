"""Exports agree with `predict`, in runtimes that these tests set up themselves."""

import ctypes
import re
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces, wrappers
from sb3_contrib import ARS, QRDQN, TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize
from typer.testing import CliRunner

from agents import (
    RECIPES,
    AEStateWrapper,
    FastPPO,
    NGnetActorCritic,
    PlanImitation,
    SwingUpFeatures,
    TrajectoryController,
    evaluate,
    export_policy,
    make_agent,
    make_vec_env,
)
from agents.cli.commands import app
from agents.export import c_source, onnx_model, operators
from agents.export.checking import check_against_predict
from agents.export.controller import Controller
from agents.ngnet.policy import NGnetPolicy
from agents.runs.folder import Run
from tests.helpers import CART_DOUBLE, CART_POLE, ROOT, same_weights

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion", "-Wshadow"]
STORED = ROOT / "tests/stored/v1"
MIRRORED = {"features_extractor_class": SwingUpFeatures, "features_extractor_kwargs": {"mirror": True}}


def compiled(path, action_shape=(1,)):
    """The C file as a function of one observation."""
    library = Path(path).with_suffix(".so").absolute()
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", path, "-o", library, "-lm"], check=True)
    function = ctypes.CDLL(library).policy

    def act(observation):
        observation, action = np.array(observation, np.float32), np.empty(action_shape, np.float32)
        function(observation.ctypes, action.ctypes)
        return action

    return act


def in_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda observations: session.run(["action"], {"observation": np.float32(observations)})[0]


@pytest.fixture
def convert_once(monkeypatch):
    """Torch takes a second for each conversion, so a test's two formats share one."""
    convert, models = onnx_model.convert, []

    def once(controller):
        models[:] = models or [convert(controller)]
        return models[0]

    monkeypatch.setattr(onnx_model, "convert", once)


class Plain(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)

    def reset(self, **kwargs):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def vectors(action_space=None):
    lopsided = spaces.Box(np.float32([-2, 0]), np.float32([1, 5]))
    return Plain(spaces.Box(-2, 2, (6,)), action_space or lopsided)


def stirred(agent, size=0.3):
    """Untrained policies give nearly 0 everywhere, which any export would match."""
    rng = np.random.default_rng(0)
    for weights in agent.policy.parameters():
        scale = size if weights.dim() > 1 else size / 10  # large biases would make one choice always win
        weights.data += scale * th.tensor(rng.standard_normal(weights.shape), dtype=th.float32)
    if isinstance(agent.policy, NGnetPolicy):
        agent.policy.actor.weights = rng.normal(0, 3, agent.policy.actor.weights.shape)
    return agent


def small(algorithm, env, size=0.3, use_sde=False, **policy_kwargs):
    extra = {"buffer_size": 10} if algorithm in (DQN, SAC, TD3, TQC, QRDQN) else {}
    extra |= {"use_sde": True} if use_sde else {}
    settings = {"net_arch": [13, 6], **policy_kwargs}
    return stirred(algorithm("MlpPolicy", env, policy_kwargs=settings, seed=0, **extra), size)


def with_features(function, env=None, size=None, **policy_kwargs):
    """PPO behind a module, or a function of the observations."""
    env = env or vectors()

    class Features(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, size or function(th.rand(2, *space.shape)).shape[1])
            self.function = function

        def forward(self, observations):
            return self.function(observations)

    return small(PPO, env, 0.1, features_extractor_class=Features, **policy_kwargs)


def convolutional():
    nn, frames = th.nn, Plain(spaces.Box(0, 255, (11, 14, 3), np.uint8), spaces.Box(-1, 1, (1,)))
    layers = nn.Sequential(
        *(nn.Conv2d(3, 5, 3, (1, 2), padding=1), nn.BatchNorm2d(5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(5, 2, (2, 1), dilation=2, bias=False), nn.AvgPool2d(2), nn.Flatten(), nn.Dropout()),
    )
    return with_features(layers, frames, size=2)


def many_operators(x):
    f, first, rest = th.nn.functional, x[:, :1], x[:, 1:]
    activations = f.elu, f.selu, f.celu, f.gelu, f.leaky_relu, f.softplus, f.softsign, f.mish, f.relu6
    others = f.hardswish, f.hardsigmoid, th.abs, th.sign, th.floor, th.atan, th.asinh
    square = x.clamp(-2, 2).reshape(-1, 2, 3)
    parts = [function(x.clamp(-5, 5)) for function in (*activations, *others)]
    parts += [
        x.softmax(1),
        x.tanh().log_softmax(1),
        f.layer_norm(x.sin() + th.arange(6), [6]),
        x.flip(1).cos(),
    ]
    parts += [(square @ square.mT).flatten(1), square.norm(dim=2), square.prod(1), square.mean(2)]
    parts += [th.atan2(first, rest.abs() + 1), x.clamp(-9, 9) % 7, x[:, [4, 0, 5, 1]].tanh() ** 3]
    parts += [th.where((first > 0) & ~(rest <= 1), 1.0, rest.cos()), x.argmin(1, keepdim=True).float()]
    return th.cat([*parts, *x.sigmoid().chunk(2, dim=1)], dim=1) / 4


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
    assert str(ROOT).encode() not in Path("p.onnx").read_bytes()


def test_the_command_writes_a_c_file_that_solves_its_env(convert_once):
    def command(*arguments):
        return CliRunner().invoke(app, ["export", "run", *arguments], catch_exceptions=False).output

    run, agent = Run.create("run", "ngnet", RECIPES["ngnet"], 0), make_agent("ngnet", 0).learn(300_000)
    run.save_checkpoint(agent, {})
    assert command("--output", "out/policy.c").startswith("wrote out/policy.c")
    act = compiled("out/policy.c")
    assert evaluate(act, CART_POLE).solved
    after_many_turns = np.float32([0.1, 0, 200 * np.pi + 0.02, 0])
    assert act(after_many_turns) == pytest.approx(
        agent.predict(after_many_turns, deterministic=True)[0], abs=1e-5
    )
    assert np.isnan(act([0, np.nan, 0, 0]))
    names = subprocess.check_output(["nm", "-D", "--undefined-only", "out/policy.so"], text=True)
    assert set(re.findall(r" U (\w+)", names)) <= {"expf", "rintf", "memset", "memcpy", "__stack_chk_fail"}
    with pytest.raises(FileExistsError, match="--overwrite"):
        command("-o", "out/policy.c")
    with pytest.raises(FileNotFoundError, match="best_model"):
        command("-o", "out/policy.c", "--overwrite", "--best")
    Path("out/policy.c").write_text("old")
    command("-o", "out/policy.c", "--overwrite")
    assert "void policy(" in Path("out/policy.c").read_text()


@pytest.mark.parametrize("name", ["cart-pole", "furuta"])
def test_a_c_file_alone_solves_a_fast_ppo_recipe(name):
    recipe = RECIPES[name]
    export_policy(recipe.build(0).learn(recipe.total_timesteps), "p.c")
    assert evaluate(compiled("p.c"), recipe.env_id).solved


def test_the_check_allows_either_side_of_a_rare_tie_and_nothing_else():
    agent = small(DQN, vectors(spaces.Discrete(2)), net_arch=[])
    layer = agent.q_net.q_net[0]
    layer.weight.data[0], layer.weight.data[1], layer.bias.data[:] = 0, 1, 0
    controller = Controller(agent)
    assert controller.predict(np.zeros((1, 6))) == 0
    assert check_against_predict(controller, lambda rows: 1.0 * (rows.sum(axis=1) >= 0), "it") == 0
    with pytest.raises(ValueError, match="it gives"):
        check_against_predict(controller, lambda rows: 1.0 * (rows.sum(axis=1) > 0.01), "it")


def test_exporting_changes_nothing_in_a_training():
    agents = []
    for exporting in (False, True):
        agent = A2C("MlpPolicy", VecNormalize(make_vec_env(CART_POLE)), seed=0).learn(10)
        if exporting:
            export_policy(agent, "p.onnx")
        agents.append(agent.learn(10, reset_num_timesteps=False))
    assert same_weights(*agents)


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


class Shifted(ActorCriticPolicy):
    def predict(self, *args, **kwargs):
        return super().predict(*args, **kwargs)[0] + 3e-4, None


def without_its_normaliser():
    A2C("MlpPolicy", VecNormalize(make_vec_env(CART_POLE))).learn(5).save("model")
    return A2C.load("model")


def diverged():
    agent = small(DQN, vectors(spaces.Discrete(2)))
    agent.q_net.q_net[0].bias.data[0] = np.nan
    return agent


REFUSED = {
    "recurrent": lambda: RecurrentPPO("MlpLstmPolicy", vectors()),
    "action masks": lambda: MaskablePPO("MlpPolicy", vectors(spaces.Discrete(2))),
    "Dict": lambda: A2C("MultiInputPolicy", Plain(spaces.Dict(a=spaces.Discrete(2)), spaces.Discrete(2))),
    "TrajectoryController: it keeps a clock": lambda: TrajectoryController(*[np.zeros(1)] * 4),
    "got a function": lambda: vectors,
    "VecFrameStack": lambda: small(A2C, VecFrameStack(make_vec_env(CART_POLE), 2)),
    "FrameStackObservation": lambda: small(A2C, wrappers.FrameStackObservation(vectors(), 2)),
    "TransformObservation": lambda: small(A2C, wrappers.TransformObservation(vectors(), np.sin, None)),
    "RescaleAction, which changes the actions": lambda: small(A2C, wrappers.RescaleAction(vectors(), 0, 1)),
    "export Halved": lambda: small(A2C, Shaped(Halved(vectors()))),
    "VecHalved": lambda: small(A2C, VecHalved(make_vec_env(CART_POLE))),
    "behind a VecNormalize": without_its_normaliser,
    "q_net.0.bias holds NaN": diverged,
    "branches in Python": lambda: with_features(lambda x: x if x.sum() > 0 else -x),
    "leaves torch for NumPy": lambda: with_features(lambda x: th.tensor(np.sin(x.numpy()))),
    "operator CumSum": lambda: with_features(lambda x: x.cumsum(1)),
    "where predict gives": lambda: A2C(Shifted, vectors(spaces.Box(-1, 1))),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_expressed_is_refused_by_name(cause):
    agent, path = REFUSED[cause](), Path("out/p.c")
    path.parent.mkdir(), path.write_text("earlier")
    with pytest.raises((TypeError, ValueError), match=cause):
        export_policy(agent, path)
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "earlier"


def test_a_wrapper_of_rewards_is_no_obstacle_and_a_bare_policy_has_none():
    assert Controller(small(A2C, Shaped(vectors()))).input_space.shape == (6,)
    assert Controller(REFUSED["VecFrameStack"]().policy).input_space.shape == (8,)


def test_a_path_must_name_a_format():
    Path("folder.c").mkdir()
    for path, cause in (("p.h", ".onnx or .c"), ("", ".onnx or .c"), ("folder.c", "is a folder")):
        with pytest.raises((ValueError, OSError), match=cause):
            export_policy(None, path)


def test_the_check_catches_faulty_c_and_needs_a_compiler_that_works(monkeypatch, caplog, convert_once):
    agent = small(A2C, vectors(spaces.Discrete(3)))
    with monkeypatch.context() as patch:
        patch.setitem(operators.FORMULAS, "Tanh", ("sinf({0})",))
        with pytest.raises(ValueError, match="the C file gives"):
            export_policy(agent, "p.c")
    for compiler, cause in (("no-such-cc", "not a program"), ("false", "cannot check")):
        monkeypatch.setenv("CC", compiler)
        with pytest.raises((ValueError, OSError), match=cause):
            export_policy(agent, "p.c")
    assert not list(Path().iterdir())
    monkeypatch.delenv("CC")
    checked = export_policy(agent, "p.c")
    monkeypatch.setenv("PATH", "")
    unchecked = export_policy(agent, "q.c")
    assert "no C compiler" in caplog.text
    assert unchecked.checked_with == "onnxruntime" != checked.checked_with
    assert unchecked.path.read_text() == checked.path.read_text()


def test_a_tie_goes_to_the_first_choice_and_a_name_stays_in_its_comment():
    agent = small(type("*/ oops /* ??/\n\\\né", (A2C,), {}), vectors(spaces.Discrete(3)))
    agent.policy.action_net.weight.data[:], agent.policy.action_net.bias.data[:] = 0, th.tensor([0, 1, 1])
    export_policy(agent, "p.c")
    assert compiled("p.c")(np.ones(6)) == 1 == agent.predict(np.ones(6), deterministic=True)[0]
    assert "oops" in Path("p.c").read_text().partition("*/")[0]


def test_every_float_is_written_exactly():
    bits = np.random.default_rng(0).integers(2**32, size=2000, dtype=np.uint32).view(np.float32)
    values = np.append(bits[np.isfinite(bits)], np.float32([0, 1, 1e16, 1e-45, np.inf, -np.inf]))
    source = f"#include <math.h>\nconst float v[] = {{{', '.join(c_source._literals(values))}}};\n"
    Path("v.c").write_text(source)
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", "v.c", "-o", "v.so"], check=True)
    read = (ctypes.c_float * len(values)).in_dll(ctypes.CDLL(Path("v.so").absolute()), "v")
    assert bytes(read) == values.tobytes()
