"""The actor's output (paper 1, equation 14). `predict`, the step path and compiled episodes all use it."""

import math
from typing import NamedTuple

import numpy as np

from agents.common.linear_algebra import dot
from agents.ngnet.basis import Basis, activate
from agents.ngnet.inputs import Encoder, encode, scale
from pendulum_envs.compiled import kernel


class Actor(NamedTuple):
    ranges: np.ndarray
    used: np.ndarray  # the places in an observation that the networks read
    encoder: Encoder
    basis: Basis
    weights: np.ndarray
    bounds: np.ndarray  # the lowest actions, then the highest
    work: np.ndarray  # four rows of scratch space


@kernel
def act(actor: Actor, observation: np.ndarray, noise: np.ndarray, action: np.ndarray) -> None:
    """Equation 14: a sigmoid of the network's output plus noise, stretched over the action's range."""
    inputs, weights = actor.work[3], actor.weights
    rows, columns = actor.work[0, : weights.shape[1]], actor.work[1, : weights.shape[2]]
    scale(actor.ranges, actor.used, observation, inputs)
    if len(actor.encoder.first):
        encode(actor.encoder, inputs, actor.work, inputs)
    activate(actor.basis, inputs[: len(actor.basis.periodic)], actor.work[2], rows, columns)
    for j in range(len(action)):
        drive = noise[j]
        for row in range(len(rows)):
            if rows[row] > 1e-16:
                drive += rows[row] * dot(weights[j, row], columns)
        action[j] = actor.bounds[0, j] + (actor.bounds[1, j] - actor.bounds[0, j]) / (1 + math.exp(-drive))


@kernel
def act_all(actor: Actor, observations: np.ndarray, noise: np.ndarray, actions: np.ndarray) -> None:
    for i in range(len(actions)):
        act(actor, observations[i], noise[i], actions[i])
