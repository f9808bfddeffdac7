"""Runs a `Program` in an array library: NumPy, torch or JAX."""

import functools
import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from pendulum_envs.engine.tracing import Cell, Program

_SPECIAL = {"numpy": "scipy.special", "torch": "torch.special", "jax.numpy": "jax.scipy.special"}
_CONDITIONS = ("less", "less_equal", "equal", "logical_and", "logical_or", "logical_not")


class Library:
    """`xp` is numpy, torch or jax.numpy. Every value, a truth value too, is an array of `dtype`."""

    def __init__(self, xp: ModuleType, dtype: Any, **placement: Any) -> None:
        self.xp = xp
        self.dtype = dtype
        self._placement = placement
        self.is_torch = xp.__name__ == "torch"
        number = self.array if self.is_torch else np.dtype(dtype).type
        self._literal = functools.cache(lambda digits: number(float.fromhex(digits)))
        self._renamed = {"rint": "round", "power": "pow", "equal": "eq"} if self.is_torch else {}

    def array(self, value: Any) -> Any:
        if self.is_torch:
            return self.xp.as_tensor(value, dtype=self.dtype, **self._placement)  # which keeps its gradient
        return self.xp.asarray(value, dtype=self.dtype)

    def run(self, program: Program, cells: Mapping[Cell, Any]) -> dict[Cell, Any]:
        """What the program stores, given what it reads."""
        xp = self.xp
        values: list[Any] = []
        for name, *rest in program.operations:
            if name == "input":
                value = cells[rest[0], rest[1]]
            elif name == "literal":
                value = self._literal(rest[0])
            elif name == "where":
                value = xp.where(values[rest[0]] != 0, values[rest[1]], values[rest[2]])
            else:
                owner = importlib.import_module(_SPECIAL[xp.__name__]) if name == "erf" else xp
                value = getattr(owner, self._renamed.get(name) or name)(*(values[place] for place in rest))
            values.append(self.array(value) if name in _CONDITIONS else value)
        return {cell: values[place] for cell, place in program.stores}


def is_foreign(value: Any) -> bool:
    """Whether it is a torch tensor or a JAX array. Neither library is imported to tell."""
    torch_tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    jax_array = getattr(sys.modules.get("jax"), "Array", ())
    return isinstance(value, (torch_tensor, jax_array))


def library_of(arrays: list[Any]) -> Library:
    """The library of these foreign arrays, with the type and the device of the first that holds floats."""
    torch = sys.modules.get("torch")
    tensors = [array for array in arrays if torch and isinstance(array, torch.Tensor)]
    if tensors and len(tensors) < len(arrays):
        raise TypeError("the model takes torch tensors or JAX arrays, but not both at once")
    if torch and tensors:
        first = next((tensor for tensor in tensors if tensor.is_floating_point()), 1.0 * tensors[0])
        return Library(torch, first.dtype, device=first.device)
    jnp = importlib.import_module("jax.numpy")
    types = [array.dtype for array in arrays if jnp.issubdtype(array.dtype, jnp.floating)]
    return Library(jnp, types[0] if types else jnp.result_type(float))


def concrete(array: Any) -> np.ndarray | None:
    """A foreign array's numbers, unless they are not known yet, as inside `jit` or `vmap`."""
    try:
        if hasattr(array, "detach"):
            return np.array(array.detach().tolist())
        jax = sys.modules["jax"]
        with jax.ensure_compile_time_eval():
            return np.asarray(jax.lax.stop_gradient(array), float)
    except (TypeError, RuntimeError):
        return None
