"""From the actor's outputs to actions, for each kind of action space.

The network has units of its own: a Box action runs from -1 to 1, and choices are counted from 0. In those
units a batch of actions has a row for each observation. A user sees actions in the env's units and shape.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common import distributions
from torch.distributions import Bernoulli, Categorical, Normal

from agents.ppo.objective import LOG_STD_CENTRE, LOG_STD_REACH

MirrorBack = Callable[[th.Tensor], th.Tensor]


def bounded_log_std(raw: th.Tensor) -> th.Tensor:
    return LOG_STD_CENTRE + raw * th.rsqrt(1 + (raw / LOG_STD_REACH) ** 2)


def raw_log_std(log_std: float) -> float:
    """The inverse of `bounded_log_std`."""
    above_centre = log_std - LOG_STD_CENTRE
    return above_centre / math.sqrt(1 - (above_centre / LOG_STD_REACH) ** 2)


def _like(batch: Any, constants: np.ndarray) -> Any:
    """`constants` in the library of `batch`, and for a tensor in its type and on its device."""
    return batch.new_tensor(constants.tolist()) if isinstance(batch, th.Tensor) else constants


class BoxActions:
    """A normal distribution for each value. The actor gives the means, and then the raw deviations."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.size = math.prod(space.shape)
        self.n_outputs = 2 * self.size
        self.choices = np.empty(0, np.int64)
        self.dtype = np.dtype(np.float32)  # of actions before clipping
        self.is_integer = not np.issubdtype(space.dtype, np.floating)
        self._low = space.low.astype(float) if self.is_integer else space.low
        self._high = space.high.astype(float) if self.is_integer else space.high
        self._range = self._high - self._low
        self._centres = (self._low + self._range / 2).astype(np.float32).reshape(-1)
        # A value that has no range still needs a distribution. Clipping puts it back.
        self.half_ranges = np.where(self._range > 0, self._range / 2, 1).astype(np.float32).reshape(-1)
        self.log_scale = float(np.log(self.half_ranges).sum())  # what the env's units add to the entropy

    def draw_noise(self, rng: np.random.Generator, out: np.ndarray) -> None:
        rng.standard_normal(dtype=np.float32, out=out)

    def most_likely(self, library: ModuleType, outputs: Any) -> Any:
        return outputs[:, : self.size]

    def sample(self, outputs: th.Tensor) -> th.Tensor:
        means, raw = outputs.split(self.size, dim=1)
        return th.normal(means, bounded_log_std(raw).exp())

    def mirrored(self, actions: Any, sides: Any) -> Any:
        return sides * actions

    def in_env_units(self, actions: Any) -> Any:
        """Before clipping."""
        return _like(actions, self._centres) + _like(actions, self.half_ranges) * actions

    def for_predict(self, actions: Any) -> Any:
        """As SB3 wants them from `_predict`: from -1 to 1."""
        actions = actions.clip(-1, 1)
        if not self.is_integer:
            return actions
        half_ranges = _like(actions, self.half_ranges)
        return (half_ranges * (actions + 1)).round() / half_ranges - 1

    def unscaled(self, actions: np.ndarray) -> np.ndarray:
        """From what `for_predict` gave, in the env's shape, to members of the space."""
        actions = self._low + 0.5 * (actions + 1.0) * self._range
        if self.is_integer:
            actions = actions.round()
        actions = np.minimum(actions, self._high)  # rounding errors can pass it
        return actions.astype(self.space.dtype, copy=False)

    def for_env(self, actions: np.ndarray) -> np.ndarray:
        return self.unscaled(actions.clip(-1, 1).reshape(-1, *self.space.shape))

    def distribution(self, outputs: th.Tensor, mirror_back: MirrorBack) -> distributions.Distribution:
        means, raw = outputs.split(self.size, dim=1)
        means = self.in_env_units(mirror_back(means))
        deviations = _like(raw, self.half_ranges) * bounded_log_std(raw).exp()
        result = distributions.DiagGaussianDistribution(self.size)
        result.distribution = Normal(means, deviations, validate_args=False)  # its checks cannot be traced
        return result


class _CountedFromStart(distributions.Distribution):
    """SB3's distributions count choices from 0, whatever the `start` of the space is."""

    start: th.Tensor

    def sample(self) -> th.Tensor:
        return super().sample() + self.start  # type: ignore[safe-super]

    def mode(self) -> th.Tensor:
        return super().mode() + self.start  # type: ignore[safe-super]

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        return super().log_prob(actions - self.start)  # type: ignore[safe-super]


class _Categorical(_CountedFromStart, distributions.CategoricalDistribution):
    pass


class _MultiCategorical(_CountedFromStart, distributions.MultiCategoricalDistribution):
    pass


class DiscreteActions:
    """A choice for each part of the action. The actor gives the logits of each part in turn."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        self.space = space
        self.size = math.prod(space.shape or ())
        if isinstance(space, spaces.MultiBinary):
            self.choices = np.full(self.size, 2, np.int64)
            self._starts = np.zeros(self.size, np.int64)
        else:
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self.choices = np.ravel(counts).astype(np.int64)
            self._starts = np.ravel(space.start).astype(np.int64)
        self.n_outputs = int(self.choices.sum())
        self.dtype = space.dtype
        self.half_ranges = np.empty(0, np.float32)
        self.log_scale = 0.0
        ends = np.cumsum(self.choices).tolist()
        self._parts = [
            slice(end - count, end) for end, count in zip(ends, self.choices.tolist(), strict=True)
        ]

    def draw_noise(self, rng: np.random.Generator, out: np.ndarray) -> None:
        rng.random(dtype=np.float32, out=out)

    def most_likely(self, library: ModuleType, outputs: Any) -> Any:
        return library.concatenate([outputs[:, part].argmax(1)[:, None] for part in self._parts], axis=1)

    def sample(self, outputs: th.Tensor) -> th.Tensor:
        return th.cat([th.multinomial(outputs[:, part].softmax(1), 1) for part in self._parts], dim=1)

    def mirrored(self, actions: Any, sides: Any) -> Any:
        """The last choice is the mirror image of the first, and so on."""
        return sides * actions + (sides < 0) * _like(actions, self.choices - 1)

    def in_env_units(self, actions: Any) -> Any:
        return actions + _like(actions, self._starts)

    for_predict = in_env_units

    def unscaled(self, actions: np.ndarray) -> np.ndarray:
        return actions.astype(self.dtype, copy=False)

    def for_env(self, actions: np.ndarray) -> np.ndarray:
        return self.unscaled(self.in_env_units(actions)).reshape(-1, *self.space.shape or ())

    def distribution(self, outputs: th.Tensor, mirror_back: MirrorBack) -> distributions.Distribution:
        # At [c, row, part]: the network's choice that stands for choice c in the env.
        every_choice = th.arange(int(self.choices.max()), device=outputs.device)
        sources = mirror_back(every_choice[:, None, None].expand(-1, outputs.shape[0], self.size))
        logits = []
        for index, part in enumerate(self._parts):
            order = sources[: part.stop - part.start, :, index].T
            logits.append(outputs[:, part].gather(1, order))

        result: Any
        if isinstance(self.space, spaces.MultiBinary):
            log_odds = th.stack([pair[:, 1] - pair[:, 0] for pair in logits], dim=1)
            result = distributions.BernoulliDistribution(self.size)
            result.distribution = Bernoulli(logits=log_odds, validate_args=False)
        elif isinstance(self.space, spaces.Discrete):
            result = _Categorical(self.n_outputs)
            result.distribution = Categorical(logits=logits[0], validate_args=False)
            result.start = int(self._starts[0])
        else:
            result = _MultiCategorical(self.choices.tolist())
            result.distribution = [Categorical(logits=part, validate_args=False) for part in logits]
            result.start = _like(sources, self._starts)
        return result


def action_coding(space: spaces.Space) -> BoxActions | DiscreteActions:
    if isinstance(space, spaces.Box):
        return BoxActions(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return DiscreteActions(space)
    raise ValueError(f"FastPPO takes Box, Discrete, MultiDiscrete or MultiBinary actions, got {space}")
