"""Integers behave in C as they do in torch and in ONNX, also where no compiler checks the file."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch as th
from gymnasium import spaces

from agents import export_policy
from agents.export import c_source, lowering, runtimes
from agents.export.interface import Interface
from tests.agents.export.helpers import assert_refused, compiled, in_onnxruntime, with_features


def integer_arithmetic(x):
    whole = (7 * x).long()
    divisor = whole[:, :1].abs() % 4 + 1
    parts = [
        th.div(whole, 3, rounding_mode="trunc"),
        th.div(whole, -divisor, rounding_mode="trunc"),
        whole // 3,
        whole // -divisor,
        whole % -3,
        th.fmod(whole, divisor),
        whole.clamp(-3, 3) ** 3,
        (40 * whole).to(th.int8).long() % 11,
    ]
    return th.cat(parts, dim=1).float() / 4


def test_a_policy_that_divides_integers_is_right_without_a_compiler(monkeypatch):
    agent = with_features(integer_arithmetic)
    monkeypatch.setattr(runtimes, "find_compiler", lambda: None)
    export_policy(agent, "p.c")
    act = compiled("p.c", 2)
    observations = np.random.default_rng(0).uniform(-2, 2, (200, 6)).astype(np.float32)
    wanted = agent.predict(observations, deterministic=True)[0]
    assert wanted.std() > 1e-2
    np.testing.assert_allclose([act(row) for row in observations], wanted, rtol=0, atol=1e-5)


def graph_of(statements):
    """They make `result` from the integers `n`, or the floats `observation`."""
    return onnx.parser.parse_model(
        f"""
        <ir_version: 8, opset_import: ["" : 18]>
        policy (float[1, 6] observation) => (float[1, ?] action) {{
            n = Cast<to = 7>(observation)
            two = Constant<value_int = 2>()
            seven = Constant<value_int = -7>()
            axes = Constant<value_ints = [1]>()
            {statements}
            action = Cast<to = 1>(result)
        }}
        """
    )


@pytest.mark.parametrize(
    "statements",
    [
        "result = Identity(n)",
        "result = Div(n, seven)",
        "result = Mod(n, seven)",
        "result = Mod<fmod = 1>(n, seven)",
        "result = Pow(n, two)",
        "size = Abs(n) root = Constant<value_float = 0.5>() result = Pow(size, root)",
        "size = Abs(n) base = Max(size, two) power = Sign(n) result = Pow(base, power)",
        "result = ReduceMean(n, axes)",
        "result = ReduceL2(n, axes)",
        "result = ReduceSum<noop_with_empty_axes = 1>(observation)",
        "result = Max(n, seven, two)",
        "byte = Cast<to = 2>(n) result = Add(byte, byte)",
        "result = Cast<to = 3>(n)",
        "result = Cast<to = 9>(n)",
    ],
)
def test_an_operator_gives_what_onnxruntime_gives(statements):
    model = graph_of(statements)
    observations = np.random.default_rng(0).uniform(-300, 300, (50, 1, 6)).astype(np.float32)
    observations[::2] /= 100
    run = in_onnxruntime(model.SerializeToString())
    wanted = np.array([run(row)[0] for row in observations])
    interface = Interface(spaces.Box(-1, 1, (6,)), spaces.Box(-1, 1, wanted.shape[1:]), None, "", *[None] * 4)
    Path("p.c").write_text(c_source.write(lowering.lower(model, [6]), "policy", "graph", interface))
    act = compiled("p.c", wanted.shape[1:])
    np.testing.assert_array_equal([act(row) for row in observations], wanted)


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("result = Cast<to = 10>(n)", "Cast on numbers of the type float16"),
        ("result = ArgMax<axis = 1, select_last_index = 1>(n)", "ArgMax with select_last_index"),
    ],
)
def test_a_variant_that_c_would_get_wrong_is_refused(statements, cause):
    with pytest.raises(ValueError, match=cause):
        lowering.lower(graph_of(statements), [6])


def test_an_operator_without_loops_is_refused():
    assert_refused(with_features(lambda x: x.cumsum(1)), "operator CumSum")
