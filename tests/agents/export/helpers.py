"""Small agents, and runtimes that the tests set up themselves."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from agents import export_policy
from agents.ngnet.policy import NGnetPolicy

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion", "-Wshadow"]


needs_avr_gcc = pytest.mark.skipif(not shutil.which("avr-gcc"), reason="needs avr-gcc")


def compiled(path, action_shape=(1,), name="policy"):
    """The C file as a function of one observation."""
    library = Path(path).with_suffix(".so").absolute()
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", path, "-o", library, "-lm"], check=True)
    function = ctypes.CDLL(library)[name]

    def act(observation):
        observation, action = np.array(observation, np.float32), np.empty(action_shape, np.float32)
        function(observation.ctypes, action.ctypes)
        return action

    return act


def build_for_avr(path, *flags):
    """Link the C file into a program for an Arduino Mega. Returns the bytes of its variables in RAM."""
    Path("main.c").write_text(
        f'#include "{path}"\n'
        "float observation[POLICY_OBSERVATION_SIZE], action[POLICY_ACTION_SIZE];\n"
        "int main(void) { policy(observation, action); return 0; }\n"
    )
    warnings = ["-Wall", "-Wextra", "-Werror"]
    subprocess.run(["avr-gcc", "-mmcu=atmega2560", "-Os", *warnings, *flags, "main.c", "-lm"], check=True)
    _, data, zeroed, *_ = subprocess.check_output(["avr-size", "a.out"], text=True).splitlines()[1].split()
    return int(data) + int(zeroed)


def in_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda observations: session.run(["action"], {"observation": np.float32(observations)})[0]


def assert_refused(agent, cause, **options):
    """By name, and with an earlier file left as it was."""
    path = Path("out/p.c")
    path.parent.mkdir(exist_ok=True)
    path.write_text("earlier")
    with pytest.raises((TypeError, ValueError), match=cause):
        export_policy(agent, path, **options)
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "earlier"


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
