"""Constants reach C bit for bit."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

from agents.export import c_loops
from tests.agents.export.helpers import STRICT


def test_every_float_is_written_exactly():
    bits = np.random.default_rng(0).integers(2**32, size=2000, dtype=np.uint32).view(np.float32)
    values = np.append(bits[np.isfinite(bits)], np.float32([0, 1, 1e16, 1e-45, np.inf, -np.inf]))
    source = f"#include <math.h>\nconst float v[] = {{{', '.join(c_loops.literals(values))}}};\n"
    Path("v.c").write_text(source)
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", "v.c", "-o", "v.so"], check=True)
    read = (ctypes.c_float * len(values)).in_dll(ctypes.CDLL(Path("v.so").absolute()), "v")
    assert bytes(read) == values.tobytes()
