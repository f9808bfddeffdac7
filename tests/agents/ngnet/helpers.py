"""What the NGnet's tests share. `PlainBasis` is a plain transcription of paper 1's equations 8 and 9."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from agents import AEStateWrapper, NGnetActorCritic
from tests.helpers import CART_POLE

both = pytest.mark.parametrize("algorithm", [NGnetActorCritic, AEStateWrapper])

PROBES = np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32)


class PlainBasis:
    def __init__(self, ranges, periodic, counts, width):
        self.ranges, self.periodic = np.array(ranges, float), np.array(periodic)
        self.middle, self.span = self.ranges.mean(axis=1), np.ptp(self.ranges, axis=1)
        spacings = self.span / np.where(periodic, counts, np.subtract(counts, 1))
        axes = [
            middle + spacing * (np.arange(count) - (count // 2 if wraps else (count - 1) / 2))
            for middle, spacing, count, wraps in zip(self.middle, spacings, counts, periodic, strict=True)
        ]
        self.centres, self.shape_matrix = (
            np.array(list(itertools.product(*axes))),
            np.diag(1 / (width * spacings)),
        )

    def __call__(self, x):
        x = np.where(
            self.periodic, x, np.clip(x, self.middle - 0.75 * self.span, self.middle + 0.75 * self.span)
        )
        offsets = x - self.centres
        offsets = np.where(self.periodic, (offsets + self.span / 2) % self.span - self.span / 2, offsets)
        a = np.exp(-0.5 * ((offsets @ self.shape_matrix) ** 2).sum(axis=1))  # equation 8
        return a / a.sum()  # equation 9


def short():
    return gym.make(CART_POLE, max_episode_steps=300)


def trained(env, algorithm=NGnetActorCritic, steps=900, **more):
    return algorithm("NGnetPolicy", env, **{"seed": 0, "warmup_steps": 600} | more).learn(steps)


def changed(function, size=4):
    return wrappers.TransformObservation(short(), function, gym.spaces.Box(-np.inf, np.inf, (size,)))


def greedy(agent, observations):
    return agent.predict(observations, deterministic=True)[0]
