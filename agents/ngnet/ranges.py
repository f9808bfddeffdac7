"""The inputs' ranges and periods, as the user gives them or the env publishes them."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper


class Inputs(NamedTuple):
    """How the networks read an observation."""

    ranges: np.ndarray  # (low, high) for each observed value
    periodic: np.ndarray  # for each, whether its range wraps around
    used: np.ndarray  # the places of those that the networks read


def published(env: VecEnv | None, name: str) -> Any:
    """What the env says of its observations, unless a wrapper is known to change them."""
    if env is None or not env.has_attr(name) or any(env.env_is_wrapped(gym.ObservationWrapper)):
        return None
    layer = env
    while isinstance(layer, VecEnvWrapper):
        if getattr(layer, "norm_obs", False):
            return None
        layer = layer.venv
    value = env.get_attr(name, [0])[0]
    return value if np.shape(value)[:1] == env.observation_space.shape else None


def checked_ranges(ranges: ArrayLike, size: int) -> np.ndarray:
    array = np.array(ranges, np.float64, order="C")
    if array.shape != (size, 2) or not np.isfinite(array).all() or not (array[:, 0] < array[:, 1]).all():
        raise ValueError(
            f"input_ranges must be {size} finite pairs (low, high) with low < high, got {ranges!r}"
        )
    return array


def check_periods(env: VecEnv | None, ranges: Any) -> None:
    """A periodic input's range is its period, so a narrower one would make different angles the same."""
    periodic = published(env, "observation_periodic")
    env_ranges = published(env, "observation_ranges")
    if periodic is None or env_ranges is None:
        return
    spans = np.ptp(checked_ranges(ranges, len(env_ranges)), axis=1)[periodic]
    periods = np.ptp(env_ranges, axis=1)[periodic]
    if not np.allclose(spans, periods, rtol=1e-2):
        raise ValueError(f"input_ranges must span each angle's period, {periods}; else pass periodic= too")


def checked_periodic(periodic: ArrayLike, size: int) -> np.ndarray:
    array = np.array(periodic)
    if array.shape != (size,) or array.dtype != bool:
        raise ValueError(f"periodic must be True or False for each of the {size} inputs, got {periodic!r}")
    return array


def checked_used(used: ArrayLike, size: int) -> np.ndarray:
    array = np.array(used)
    are_places = array.ndim == 1 and array.dtype.kind in "iu" and np.isin(array, np.arange(size)).all()
    if not are_places or not 0 < len(array) == len(np.unique(array)):
        raise ValueError(f"the used inputs {array} do not fit an observation of {size} values")
    return array.astype(np.int64)
