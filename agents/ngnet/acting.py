"""The actor's output (paper 1, equation 14). `predict`, the step path and compiled episodes all use it."""

import math
from typing import NamedTuple

import numpy as np

from agents.common.linear_algebra import dot
from agents.ngnet.basis import Basis, activate
from agents.ngnet.inputs import Encoder, encode, scale
from pendulum_envs.compiled import kernel


class Actor(NamedTuple):
    """All that the kernels need to act. `NGnetPolicy.compiled_actor` makes it, and checks its sizes."""

    ranges: np.ndarray  # (low, high) for each observed value
    used: np.ndarray  # the places in an observation that the networks read
    encoder: Encoder
    basis: Basis
    weights: np.ndarray
    bounds: np.ndarray  # the lowest actions, then the highest
    work: np.ndarray  # four rows of scratch space


@kernel
def _bounded(drive: float, lowest: float, highest: float) -> float:
    """Equation 14's sigmoid g, stretched over the action's range."""
    return lowest + (highest - lowest) / (1 + math.exp(-drive))


@kernel
def _drive(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, noise: float) -> float:
    """What equation 14 puts into the sigmoid: the sum over units of weight times b_l, plus the noise."""
    drive = noise
    for row in range(len(rows)):
        if rows[row] > 1e-16:  # most are far from the input
            drive += rows[row] * dot(weights[row], columns)
    return drive


@kernel
def act(actor: Actor, observation: np.ndarray, noise: np.ndarray, action: np.ndarray) -> None:
    """Equation 14: fill in the action for one observation. `noise` is sigma times n."""
    rows = actor.work[0, : actor.weights.shape[1]]
    columns = actor.work[1, : actor.weights.shape[2]]
    inputs = actor.work[3]
    scale(actor.ranges, actor.used, observation, inputs)
    if len(actor.encoder.first):
        encode(actor.encoder, inputs, actor.work, inputs)
    activate(actor.basis, inputs[: len(actor.basis.periodic)], actor.work[2], rows, columns)
    for j in range(len(action)):
        drive = _drive(actor.weights[j], rows, columns, noise[j])
        action[j] = _bounded(drive, actor.bounds[0, j], actor.bounds[1, j])


@kernel
def act_all(actor: Actor, observations: np.ndarray, noise: np.ndarray, actions: np.ndarray) -> None:
    for i in range(len(actions)):
        act(actor, observations[i], noise[i], actions[i])
