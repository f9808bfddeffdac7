"""Compares an export with `predict`, on usual observations and on extreme ones."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.export.controller import Controller
from agents.export.stages import Normalise

TOLERANCE = 1e-4  # times the action's limit, where that is above 1
# At a tie between two choices, or on a very steep slope, `predict` itself moves by more when an observation
# changes in its last digits. There an export need only give what `predict` gives for some neighbour.
NEIGHBOUR_DISTANCE = 1e-5
N_NEIGHBOURS = 64
MAX_UNSTEADY_SHARE = 0.05  # of the observations, that may need their neighbours
UNBOUNDED = 1e6  # a space's bound beyond this says nothing of its observations

Act = Callable[[np.ndarray], np.ndarray]  # from a batch of observations to their actions


def trial_observations(controller: Controller, rng: np.random.Generator) -> np.ndarray:
    """Usual ones, some from anywhere in the space, some on its edges, huge ones, and zero."""
    space = controller.input_space
    count = int(np.clip(2**17 // math.prod(space.shape), 32, 512))
    shape = (count, *space.shape)
    if not isinstance(space, spaces.Box):
        return _random_choices(space, shape, rng).astype(np.float32)
    centres, spread = _centres_and_spread(controller)

    def around_centres(least_spreads: float, most_spreads: float) -> np.ndarray:
        distances = np.geomspace(least_spreads, most_spreads, count).reshape(-1, *[1] * len(space.shape))
        return rng.choice(centres, count) + distances * spread * rng.standard_normal(shape)

    typical = around_centres(0.01, 10)
    low = np.where(space.low > -UNBOUNDED, space.low, around_centres(3, 3))
    high = np.where(space.high < UNBOUNDED, space.high, around_centres(3, 3))
    anywhere = low + (high - low) * rng.random(shape)
    on_edges = np.choose(rng.integers(4, size=shape), [low, high, np.zeros(shape), typical])
    huge = around_centres(10, 10_000)
    zero = np.zeros((1, *space.shape))
    return _as_the_env_gives(np.concatenate([typical, anywhere, on_edges, huge, zero]), space)


def _random_choices(space: Any, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if isinstance(space, spaces.MultiBinary):
        return rng.integers(2, size=shape)
    n_choices = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n
    return space.start + rng.integers(n_choices, size=shape)


def _centres_and_spread(controller: Controller) -> tuple[list[np.ndarray], np.ndarray]:
    """Where the agent's observations lie, as far as its latest ones and its normaliser tell."""
    shape = controller.input_space.shape
    latest = controller.latest_observations
    seen = list(latest) if np.shape(latest)[1:] == shape else []
    first_stage = next(iter(controller.stages), None)
    if isinstance(first_stage, Normalise):
        return [*seen, first_stage.mean], first_stage.deviation
    return [np.zeros(shape), *seen], np.ones(shape)


def _as_the_env_gives(observations: np.ndarray, space: spaces.Box) -> np.ndarray:
    if not np.issubdtype(space.dtype, np.floating):
        observations = observations.round().clip(space.low, space.high)
    return observations.astype(np.float32)


def check_against_predict(controller: Controller, act: Act, what: str) -> float:
    """Raises an error unless the two agree. Returns their largest difference, where `predict` is steady."""
    rng = np.random.default_rng(0)
    observations = trial_observations(controller, rng)
    wanted = controller.predict(observations).reshape(len(observations), -1).astype(float)
    is_finite = np.isfinite(wanted).all(axis=1)
    if not is_finite.any():
        raise ValueError(f"cannot export {controller.name}: predict gives NaN or infinite actions")
    observations = observations[is_finite]
    wanted = wanted[is_finite]
    # One observation goes alone, since that is how a controller is called.
    actions = np.concatenate([act(observations[:1]), act(observations[1:])]).reshape(wanted.shape)
    tolerances = _tolerances(controller.action_space, wanted)
    errors = np.abs(actions - wanted)
    agrees = (errors <= tolerances).all(axis=1)
    too_many_differ = (~agrees).mean() > MAX_UNSTEADY_SHARE
    for row in np.flatnonzero(~agrees):
        neighbours = _neighbours(observations[row], controller.input_space, rng)
        nearby_actions = controller.predict(neighbours).reshape(N_NEIGHBOURS, -1)
        nearest = actions[row].clip(nearby_actions.min(axis=0), nearby_actions.max(axis=0))
        if too_many_differ or not (np.abs(actions[row] - nearest) <= tolerances[row]).all():
            shown = np.array2string(observations[row], threshold=16)
            raise ValueError(
                f"cannot export {controller.name}: {what} gives {actions[row]} where predict gives "
                f"{wanted[row].astype(np.float32)}, for the observation {shown}. An export follows "
                "the policy's _predict in float32, so predict must add nothing to that, nor be random"
            )
    return float(errors[agrees].max())


def _tolerances(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """One for each number in `actions`. An action that has no limit is measured against itself."""
    limit = np.maximum(-space.low, space.high).ravel() if isinstance(space, spaces.Box) else 1.0
    scale = np.where(np.isfinite(limit), limit, np.abs(actions))
    return TOLERANCE * np.maximum(scale, 1)


def _neighbours(observation: np.ndarray, space: spaces.Space, rng: np.random.Generator) -> np.ndarray:
    directions = rng.uniform(-1, 1, (N_NEIGHBOURS, *observation.shape))
    if not isinstance(space, spaces.Box):
        return np.broadcast_to(observation, directions.shape)
    is_continuous = np.issubdtype(space.dtype, np.floating)
    distance = NEIGHBOUR_DISTANCE * (1 + np.abs(observation)) if is_continuous else 1
    return _as_the_env_gives(observation + distance * directions, space)
