"""Runs a policy of four observed values through torch's own tools. `predict` is the oracle."""

import copy
import io
import warnings

import numpy as np
import onnxruntime
import torch as th

OBSERVATIONS = th.tensor(np.random.default_rng(0).normal(0, 3, (50, 4)), dtype=th.float32)


def legacy_onnx(policy, example):
    file, names = io.BytesIO(), {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings():  # this exporter makes a tensor of the argument `deterministic`
        warnings.filterwarnings("ignore", "Converting a tensor to a Python boolean")
        th.onnx.export(policy, (example,), file, dynamo=False, **names)
    session = onnxruntime.InferenceSession(file.getvalue())
    return lambda observations: th.tensor(session.run(None, {"x": observations.numpy()})[0])


def scripted_and_stored(policy, example):
    th.jit.trace(policy, example).save("traced.pt")
    return th.jit.load("traced.pt")


TOOLS = {
    "trace": scripted_and_stored,
    "legacy onnx": legacy_onnx,
    "export": lambda policy, example: th.export.export(
        policy, (example,), dynamic_shapes=[{0: th.export.Dim("batch")}]
    ).module(),
    "deepcopy": lambda policy, example: copy.deepcopy(policy),
    "double": lambda policy, example: copy.deepcopy(policy).double(),
}


def assert_torchs_tools_give_the_action_of_predict(agent):
    wanted = agent.predict(OBSERVATIONS.numpy(), deterministic=True)[0]
    assert wanted.std() > 0.01
    for name, tool in TOOLS.items():
        actions = tool(agent.policy, th.zeros(2, 4))(OBSERVATIONS).detach()
        assert actions.dtype == (th.float64 if name == "double" else th.float32)
        np.testing.assert_allclose(actions, wanted, atol=1e-5, err_msg=name)
    moved = copy.deepcopy(agent.policy).to("meta")
    assert moved.device == moved(OBSERVATIONS.to("meta")).device == th.device("meta")
