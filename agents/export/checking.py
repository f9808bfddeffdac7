"""Compares an export with `predict`, on usual observations and on extreme ones."""

import math
from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from agents.export.controller import Controller
from agents.export.wrappers import Normalise

TOLERANCE = 1e-4  # times the action's limit, where that is above 1
# At a tie between two choices, or on a very steep slope, `predict` itself moves by more when an observation
# changes in its last digits. There an export need only give what `predict` gives that near by.
NEAR, NEIGHBOURS, MOST_UNSTEADY = 1e-5, 64, 0.05

Act = Callable[[np.ndarray], np.ndarray]


def trial_observations(controller: Controller, rng: np.random.Generator) -> np.ndarray:
    space = controller.input_space
    count = int(np.clip(2**17 // math.prod(space.shape), 32, 512))
    shape = (count, *space.shape)
    if not isinstance(space, spaces.Box):
        sizes = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
        return rng.integers(space.n if sizes is None else sizes, size=shape).astype(np.float32)
    centres, spread = [np.zeros(space.shape)], np.ones(space.shape)
    if np.shape(controller.latest_observations)[1:] == space.shape:
        centres += list(controller.latest_observations)
    if len(controller.stages) and isinstance(first := controller.stages[0], Normalise):
        centres, spread = [*centres[1:], first.mean], first.deviation

    def around(least: float, most: float) -> np.ndarray:
        sizes = np.geomspace(least, most, count).reshape(-1, *[1] * len(space.shape))
        return rng.choice(centres, count) + sizes * spread * rng.standard_normal(shape)

    usual = around(0.01, 10)
    low = np.where(space.low > -1e6, space.low, around(3, 3))
    high = np.where(space.high < 1e6, space.high, around(3, 3))
    anywhere = low + (high - low) * rng.random(shape)
    on_edges = np.choose(rng.integers(4, size=shape), [low, high, np.zeros(shape), usual])
    trials = np.concatenate([usual, anywhere, on_edges, around(10, 10_000), np.zeros((1, *space.shape))])
    return _as_given(trials, space)


def _as_given(observations: np.ndarray, space: spaces.Box) -> np.ndarray:
    if not np.issubdtype(space.dtype, np.floating):
        observations = observations.round().clip(space.low, space.high)
    return observations.astype(np.float32)


def check_against_predict(controller: Controller, act: Act, what: str) -> float:
    """Raises an error unless the two agree. Returns their largest difference, where `predict` is steady."""
    rng, space = np.random.default_rng(0), controller.action_space
    observations = trial_observations(controller, rng)
    wanted = controller.predict(observations).reshape(len(observations), -1).astype(float)
    defined = np.isfinite(wanted).all(axis=1)
    if not defined.any():
        raise ValueError(f"cannot export {controller.name}: predict gives NaN or infinite actions")
    observations, wanted = observations[defined], wanted[defined]
    # One observation goes alone, since that is how a controller is called.
    actions = np.concatenate([act(observations[:1]), act(observations[1:])]).reshape(wanted.shape)
    limit = np.maximum(-space.low, space.high).ravel() if isinstance(space, spaces.Box) else 1.0
    tolerance = TOLERANCE * np.maximum(np.where(np.isfinite(limit), limit, np.abs(wanted)), 1)
    errors = np.abs(actions - wanted)
    agrees = (errors <= tolerance).all(axis=1)
    for row in np.flatnonzero(~agrees):
        near = controller.predict(_neighbours(observations[row], controller, rng)).reshape(NEIGHBOURS, -1)
        outside = np.abs(actions[row] - actions[row].clip(near.min(axis=0), near.max(axis=0)))
        if not (outside <= tolerance[row]).all() or (~agrees).mean() > MOST_UNSTEADY:
            shown = np.array2string(observations[row], threshold=16)
            raise ValueError(
                f"cannot export {controller.name}: {what} gives {actions[row]} where predict gives "
                f"{wanted[row].astype(np.float32)}, for the observation {shown}. An export follows "
                "the policy's _predict in float32, so predict must add nothing to that, nor be random"
            )
    return float(errors[agrees].max())


def _neighbours(observation: np.ndarray, controller: Controller, rng: np.random.Generator) -> np.ndarray:
    space = controller.input_space
    steps = rng.uniform(-1, 1, (NEIGHBOURS, *observation.shape))
    if not isinstance(space, spaces.Box):
        return np.broadcast_to(observation, steps.shape)
    reach = NEAR * (1 + np.abs(observation)) if np.issubdtype(space.dtype, np.floating) else 1
    return _as_given(observation + reach * steps, space)
