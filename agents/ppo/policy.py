"""FastPPO's policy: an ordinary torch module, with the methods that SB3's own PPO calls."""

import math
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch.distributions import Categorical, Distribution, Independent, Normal

from agents.ppo.objective import LOG_STD_CENTRE, LOG_STD_REACH
from agents.swing_up.features import SwingUpFeatures
from pendulum_envs.checks import check_choice, check_count, check_number

FEATURE_LIMIT = 10.0  # deviations
TINY = 1e-8  # added to a feature's variance
VALUE_UNITS_RATE = 0.1  # a rollout's share in the running mean and deviation of the returns
_OF_CONSTRUCTION = ("__init__", "_get_constructor_parameters")


def bounded_log_std(raw: th.Tensor) -> th.Tensor:
    return LOG_STD_CENTRE + raw * th.rsqrt(1 + (raw / LOG_STD_REACH) ** 2)


def _tower(widths: list[int], outputs: int) -> th.nn.Sequential:
    layers: list[th.nn.Module] = []
    for sizes in pairwise(widths):
        layers += [th.nn.Linear(*sizes), th.nn.ReLU()]
        BasePolicy.init_weights(layers[-2], gain=math.sqrt(2))
    layers.append(th.nn.Linear(widths[-1], outputs))
    BasePolicy.init_weights(layers[-1], gain=0.01)
    return th.nn.Sequential(*layers)


def _hidden_widths(net_arch: Any, shared: bool) -> list[list[int]]:
    if isinstance(net_arch, dict) and not shared and net_arch.keys() == {"pi", "vf"}:
        towers = [net_arch["pi"], net_arch["vf"]]
    else:
        towers = [net_arch] if shared else [net_arch, net_arch]
    for widths in towers:
        if not isinstance(widths, list | tuple):
            raise TypeError(
                f"net_arch must be a list or, without share_trunk, a dict of pi and vf; got {net_arch!r}"
            )
        for width in widths:
            check_count("each width in net_arch", width)
    return [list(widths) for widths in towers]


class FastPolicy(BasePolicy):
    """ReLU networks for the action's distribution and the value. Box actions run from -1 to 1 in here."""

    acting_only: ClassVar[tuple[str, ...]] = ()  # overrides that training is meant to pass by
    features_mean: th.Tensor
    features_variance: th.Tensor
    value_mean: th.Tensor
    value_std: th.Tensor
    rollouts_seen: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box | spaces.Discrete,
        lr_schedule: Schedule | None = None,
        net_arch: Any = (64, 64),
        share_trunk: bool = False,
        log_std_init: float = -0.5,
        normalize_features: bool = True,
        features_extractor_class: type[BaseFeaturesExtractor] = FlattenExtractor,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        activation_fn: type[th.nn.Module] = th.nn.ReLU,
        use_sde: bool = False,
    ) -> None:
        check_choice("activation_fn", activation_fn, [th.nn.ReLU])
        check_choice("use_sde", use_sde, [False])
        check_number("log_std_init", log_std_init, -4.9, 0.9)
        super().__init__(
            observation_space,
            action_space,
            features_extractor_class,
            features_extractor_kwargs,
            normalize_images=normalize_images,
            squash_output=isinstance(action_space, spaces.Box),
        )
        self.net_arch, self.share_trunk = net_arch, share_trunk
        self.log_std_init, self.normalize_features = log_std_init, normalize_features
        self.features_extractor = self.make_features_extractor()
        if list(self.features_extractor.parameters()):
            raise ValueError("features_extractor_class must have no weights: FastPPO does not train it")
        self.choices = int(action_space.n) if isinstance(action_space, spaces.Discrete) else 0
        self.action_size = math.prod(action_space.shape or ())
        features, described = self.features_extractor.features_dim, self.choices or 2 * self.action_size
        outputs = [described + 1] if share_trunk else [described, 1]
        self.towers = th.nn.ModuleList(
            _tower([features, *widths], size)
            for widths, size in zip(_hidden_widths(net_arch, share_trunk), outputs, strict=True)
        )
        if not self.choices:
            above = log_std_init - LOG_STD_CENTRE
            raw = above / math.sqrt(1 - (above / LOG_STD_REACH) ** 2)
            self.linears()[0][-1].bias.data[self.action_size : described] = raw
        self.register_buffer("features_mean", th.zeros(features))
        self.register_buffer("features_variance", th.ones(features))
        for name, start in (("value_mean", 0.0), ("value_std", 1.0), ("rollouts_seen", 0)):
            self.register_buffer(name, th.tensor(start))

    def linears(self) -> list[list[th.nn.Linear]]:
        return [list(tower)[::2] for tower in self.towers]  # type: ignore[call-overload]

    def check_is_plain(self) -> None:
        """The kernels know one kind of network, and train all of it."""
        free = (*_OF_CONSTRUCTION, *self.acting_only)
        methods = [name for name, own in vars(FastPolicy).items() if callable(own) and name not in free]
        if changed := [
            name for name in methods if getattr(type(self), name) is not getattr(FastPolicy, name)
        ]:
            raise TypeError(f"FastPPO would not train through an override of {changed[0]}; use SB3's PPO")
        for tower in self.towers:
            kinds = [type(layer) for layer in tower.children()]
            if kinds != [th.nn.Linear, th.nn.ReLU] * (len(kinds) // 2) + [th.nn.Linear]:
                raise TypeError(f"FastPPO trains Linear and ReLU layers in turn only, got {tower}")
        if frozen := [name for name, weights in self.named_parameters() if not weights.requires_grad]:
            raise ValueError(f"FastPPO trains all weights, but {frozen[0]} has requires_grad=False")

    def scaling(self) -> th.Tensor:
        """Three rows: each feature's mean, the factor that normalises it, and the limit that clips it."""
        limit = th.full_like(self.features_mean, FEATURE_LIMIT if self.normalize_features else math.inf)
        return th.stack([self.features_mean, th.rsqrt(self.features_variance + TINY), limit])

    def features(self, observations: th.Tensor) -> th.Tensor:
        mean, factor, limit = self.scaling().unbind()
        return th.clamp(
            (self.extract_features(observations, self.features_extractor) - mean) * factor, -limit, limit
        )

    def sides(self, observations: Any) -> Any:
        """-1 where the network sees the mirror image, so that its action must be mirrored back."""
        extractor = self.features_extractor
        return extractor.sides(observations)[:, None] if isinstance(extractor, SwingUpFeatures) else None

    def _outputs(self, observations: th.Tensor) -> tuple[Distribution, th.Tensor]:
        features, sides = self.features(observations), self.sides(observations)
        outputs = th.cat([tower(features) for tower in self.towers], dim=1)
        values = self.value_mean + self.value_std * outputs[:, -1:]
        if self.choices:
            logits = outputs[:, :-1]
            logits = logits if sides is None else th.where(sides < 0, logits.flip(1), logits)
            return Categorical(logits=logits, validate_args=False), values
        means, raw = outputs[:, : self.action_size], outputs[:, self.action_size : -1]
        normal = Normal(
            means if sides is None else sides * means, bounded_log_std(raw).exp(), validate_args=False
        )
        return Independent(normal, 1, validate_args=False), values

    def forward(self, obs: th.Tensor, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """The actions before clipping, the values, and the actions' log-probabilities."""
        distribution, values = self._outputs(obs)
        actions = distribution.mode if deterministic else distribution.sample()
        return actions.reshape(-1, *self.action_space.shape or ()), values, distribution.log_prob(actions)

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        actions = self(observation, deterministic)[0]
        return actions + int(self.action_space.start) if self.choices else actions.clamp(-1, 1)  # type: ignore[attr-defined]

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """Greedy actions for vectors take NumPy, since on one vector torch's overhead is most of the time."""
        shape, space = getattr(observation, "shape", ()), self.action_space
        is_rows = type(observation) is np.ndarray and len(shape) <= 2 and observation.dtype.kind == "f"
        fits = is_rows and shape[-1:] == self.observation_space.shape
        if not (deterministic and fits and self._is_simple()):
            return super().predict(observation, state, episode_start, deterministic)
        if not np.isfinite(observation).all():
            raise ValueError("an observation is NaN or infinite")
        actions = self._greedy(observation.astype(np.float32).reshape(-1, observation.shape[-1]))
        actions = actions.reshape(shape[:-1] + (space.shape or ()))
        return (actions if self.choices else self.unscale_action(actions)), state

    def _is_simple(self) -> bool:
        """Whether NumPy can read the weights and make the features."""
        known = type(self.features_extractor) in (FlattenExtractor, SwingUpFeatures)
        mean, on_vectors = self.features_mean, isinstance(self.observation_space, spaces.Box)
        return known and on_vectors and mean.is_cpu and mean.dtype is th.float32

    def _greedy(self, rows: np.ndarray) -> np.ndarray:
        """`_predict`, on views of torch's own weights, so that nothing can be out of date."""
        extractor, sides = self.features_extractor, self.sides(rows)
        values = extractor.compute(np, rows) if isinstance(extractor, SwingUpFeatures) else rows
        if self.normalize_features:
            values = (values - self.features_mean.numpy()) / np.sqrt(self.features_variance.numpy() + TINY)
            values = np.minimum(np.maximum(values, -FEATURE_LIMIT), FEATURE_LIMIT)
        for depth, linear in enumerate(self.linears()[0]):
            values = (np.maximum(values, 0) if depth else values) @ linear.weight.data.numpy().T
            values += linear.bias.data.numpy()
        if self.choices:
            logits = values[:, : self.choices]
            logits = logits if sides is None else np.where(sides < 0, logits[:, ::-1], logits)
            return logits.argmax(axis=1) + self.action_space.start  # type: ignore[attr-defined]
        means = np.minimum(np.maximum(values[:, : self.action_size], -1), 1)
        return means if sides is None else sides.astype(np.float32) * means

    def evaluate_actions(self, obs: th.Tensor, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        distribution, values = self._outputs(obs)
        return values, distribution.log_prob(actions), distribution.entropy()

    def predict_values(self, obs: th.Tensor) -> th.Tensor:
        return self._outputs(obs)[1]

    @th.no_grad()
    def track_features(self, observations: th.Tensor) -> None:
        """Take one more rollout into the mean and variance of the features."""
        features = self.extract_features(observations, self.features_extractor)
        share, shift = 1 / max(int(self.rollouts_seen), 1), features.mean(0) - self.features_mean
        self.features_variance.lerp_(features.var(0, correction=0) + (1 - share) * shift**2, share)
        self.features_mean += share * shift

    @th.no_grad()
    def track_returns(self, returns: th.Tensor) -> None:
        """Follow the returns with the critic's units, and keep its values (van Hasselt et al., 2016)."""
        self.rollouts_seen += 1
        share, shift = max(1 / int(self.rollouts_seen), VALUE_UNITS_RATE), returns.mean() - self.value_mean
        mean = self.value_mean + share * shift
        variance = th.lerp(self.value_std**2, returns.var(correction=0) + (1 - share) * shift**2, share)
        std = th.maximum(variance.sqrt(), 0.01 * mean.abs() + 1e-6)
        head = self.linears()[-1][-1]
        head.weight[-1] *= self.value_std / std
        head.bias[-1] = (self.value_std * head.bias[-1] + self.value_mean - mean) / std
        self.value_mean, self.value_std = mean, std

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = ("net_arch", "share_trunk", "log_std_init", "normalize_features")
        extractor = ("features_extractor_class", "features_extractor_kwargs")
        return super()._get_constructor_parameters() | {name: getattr(self, name) for name in own + extractor}
