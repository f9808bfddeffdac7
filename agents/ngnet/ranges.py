"""Where the inputs' ranges come from: the user, the env, or a warm-up."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

MARGIN = 1.2  # a learned policy goes further than a random one


def published(env: VecEnv | None, name: str) -> Any:
    """What the env says of its observations, unless a wrapper changes them on their way here."""
    if env is None or not env.has_attr(name) or any(env.env_is_wrapped(gym.ObservationWrapper)):
        return None
    layer = env
    while isinstance(layer, VecEnvWrapper):
        if getattr(layer, "norm_obs", False):
            return None
        layer = layer.venv
    value = env.get_attr(name, [0])[0]
    return value if np.shape(value)[:1] == env.observation_space.shape else None


def checked_ranges(ranges: Any, size: int) -> np.ndarray:
    array = np.array(ranges, np.float64)
    if array.shape != (size, 2) or not np.isfinite(array).all() or not (array[:, 0] < array[:, 1]).all():
        raise ValueError(
            f"input_ranges must be {size} finite pairs (low, high) with low < high, got {ranges}"
        )
    return array


def check_periods(env: VecEnv | None, ranges: Any) -> None:
    """A periodic input's range is its period, so a narrower one would make different angles the same."""
    periodic, own = published(env, "observation_periodic"), published(env, "observation_ranges")
    if periodic is not None and own is not None:
        given, periods = (
            np.ptp(pairs, axis=1)[periodic] for pairs in (checked_ranges(ranges, len(own)), own)
        )
        if not np.allclose(given, periods, rtol=1e-2):
            raise ValueError(
                f"input_ranges must span each angle's period, {periods}; else pass periodic= too"
            )


def checked_periodic(periodic: Any, size: int) -> np.ndarray:
    array = np.array(periodic)
    if array.shape != (size,) or array.dtype != bool:
        raise ValueError(f"periodic must be True or False for each of the {size} inputs, got {periodic}")
    return array


def estimate_ranges(observations: np.ndarray, space: spaces.Box) -> np.ndarray:
    low, high = np.quantile(observations.astype(np.float64), [0.002, 0.998], axis=0)
    middle, half = (low + high) / 2, MARGIN * (high - low) / 2
    half[half < 1e-9] = 1.0  # it has not moved yet
    low, high = np.maximum(middle - half, space.low.ravel()), np.minimum(middle + half, space.high.ravel())
    return np.stack([low, np.where(high > low, high, low + 1)], axis=1)
