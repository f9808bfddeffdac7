"""The functions that stand in for libm's agree with NumPy's and SciPy's."""

from pathlib import Path

import numpy as np
import pytest
import scipy.special

from agents.export import c_functions
from tests.agents.export.helpers import build_for_avr, compiled, needs_avr_gcc

ORACLES = {
    "round_to_even(x)": np.rint,
    "log_1_plus(fabsf(x))": lambda x: np.log1p(np.abs(x)),
    "arc_sinh(x)": np.arcsinh,
    "error_function(x)": scipy.special.erf,
    "elu(x, 1.0f)": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x),
    "softplus(x)": lambda x: np.logaddexp(0, x),
    "mish(x)": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


def write_c_file():
    calls = "".join(f"action[{number}] = {call};" for number, call in enumerate(ORACLES))
    source = [
        "#include <math.h>",
        "#define POLICY_OBSERVATION_SIZE 1",
        f"#define POLICY_ACTION_SIZE {len(ORACLES)}",
        *c_functions.definitions_for(calls),
        f"void policy(const float *observation, float *action) {{ float x = *observation; {calls} }}",
    ]
    Path("p.c").write_text(c_functions.with_prefix("\n".join(source), "policy_"))
    return "p.c"


def test_each_is_within_a_millionth_of_its_oracle():
    sizes = np.concatenate(
        [np.geomspace(1e-30, 1e30, 600), np.arange(0, 8, 1 / 256), [0.49999997, 2**23 - 0.5]]
    )
    inputs = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    act = compiled(write_c_file(), len(ORACLES))
    outputs = np.array([act([x]) for x in inputs]).T
    for output, (call, oracle) in zip(outputs, ORACLES.items(), strict=True):
        with np.errstate(invalid="ignore"):
            wanted = oracle(inputs.astype(float))
        np.testing.assert_allclose(output, wanted, rtol=1e-6, atol=1e-37, err_msg=call)


@needs_avr_gcc
@pytest.mark.parametrize("standard", ["c99", "gnu11"])
def test_they_need_nothing_that_an_avr_lacks(standard):
    assert build_for_avr(write_c_file(), f"-std={standard}") < 100
