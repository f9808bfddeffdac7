"""`numba.njit` with a disk cache that cannot go stale and is never needed, and memory that suits it."""

import contextlib
import functools
import hashlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import intrinsic
from numpy.typing import DTypeLike

_CACHE_LINE = 64  # bytes

# numba's own hints count the typing context as an argument that callers pass.
llvm_function: Callable[[Callable[..., Any]], Any] = intrinsic


@functools.cache
def _digest(package: str) -> str:
    """A hash of every file in `package` and in this one that holds compiled code."""
    digest = hashlib.sha256()
    for name in sorted({package, "pendulum_envs"}):
        for folder in getattr(sys.modules[name], "__path__", []):
            for path in sorted(Path(folder).rglob("*.py")):
                source = path.read_bytes()
                if b"@kernel" in source:
                    digest.update(source)
    return digest.hexdigest()[:12]


class _OptionalCache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and nothing more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling raises errors of every kind
            with contextlib.suppress(OSError):
                self.flush()  # so that saving can start afresh
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function with numba. It cannot allocate arrays, and nothing checks its indices.

    :param function: The function. Constants that it reads must live in a file that has a `@kernel`.
    :param options: Further options of `numba.njit`.
    """
    # numba names the cache after the function, and watches only that function's own file.
    function.__qualname__ += "_" + _digest(function.__module__.partition(".")[0])
    # Kernels allocate nothing, so they can do without reference counts on their arrays.
    options |= {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled._cache = _OptionalCache(function)
    return compiled


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """As `np.zeros`, starting at a cache line. A vector that straddles two takes twice as long to load.

    :param shape: The array's shape.
    :param dtype: The type of its numbers.
    """
    if min(shape, default=0) < 0:
        raise ValueError(f"an array cannot have the shape {shape}")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
