import numpy as np
import onnxruntime
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from agents import (
    FastPPO,
    export_policy,
)
from tests.agents.encoded.helpers import PIXELS, act, build, make_env, reloaded, seen


def test_it_is_exported_whole():
    model = build(FastPPO, make_env(**PIXELS)).learn(400)
    export_policy(model, "policy.onnx")
    session, frames = onnxruntime.InferenceSession("policy.onnx"), seen(make_env(**PIXELS))
    (inputs,) = session.get_inputs()
    given = frames[-1:].astype(np.uint8 if "uint8" in inputs.type else np.float32)
    assert np.allclose(session.run(None, {inputs.name: given})[0], act(model, frames[-1:]), atol=1e-3)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_export_notices_a_missing_normalisation_and_only_that(algorithm):
    plain, normalised = (
        build(algorithm, wrap(make_env(algorithm))).learn(100) for wrap in (lambda env: env, VecNormalize)
    )
    assert export_policy(reloaded(plain), "policy.onnx").error < 1e-4
    with pytest.raises(ValueError, match="behind a VecNormalize"):
        export_policy(reloaded(normalised), "policy.onnx")
