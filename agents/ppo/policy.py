"""FastPPO's policy: an ordinary torch module, with the methods that SB3's own PPO calls."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.common.utils import obs_as_tensor

from agents.common.observations import check_observation
from agents.common.threads import torch_on_one_thread
from agents.ppo import statistics
from agents.ppo.actions import BoxActions, action_coding, raw_log_std
from agents.ppo.extractors import Array, ArrayFeatures, FlatFeatures, counted_from_zero
from pendulum_envs.checks import check_choice, check_count, check_number

FEATURE_LIMIT = 10.0  # deviations
VALUE_UNITS_RATE = 0.1  # a rollout's share in the running mean and deviation of the returns

NetArch = Sequence[int] | Mapping[str, Sequence[int]]
Observations = np.ndarray | dict[str, np.ndarray]

# A subclass may override these methods, since they take no part in what the kernels compute.
_FREE_METHODS = (
    "__init__",
    "__setstate__",
    "_get_constructor_parameters",
    "_load_from_state_dict",
    "make_features_extractor",
)


def _tower(widths: list[int], outputs: int) -> th.nn.Sequential:
    layers: list[th.nn.Module] = []
    for inputs, width in pairwise(widths):
        hidden = th.nn.Linear(inputs, width)
        BasePolicy.init_weights(hidden, gain=math.sqrt(2))
        layers += [hidden, th.nn.ReLU()]
    head = th.nn.Linear(widths[-1], outputs)
    BasePolicy.init_weights(head, gain=0.01)
    return th.nn.Sequential(*layers, head)


def _hidden_widths(net_arch: NetArch, share_trunk: bool) -> list[list[int]]:
    """A list for each tower."""
    towers: list[Any]
    if share_trunk:
        towers = [net_arch]
    elif isinstance(net_arch, dict) and net_arch.keys() == {"pi", "vf"}:
        towers = [net_arch["pi"], net_arch["vf"]]
    else:
        towers = [net_arch, net_arch]
    for widths in towers:
        if not isinstance(widths, list | tuple):
            raise TypeError(
                f"net_arch must be a list or, without share_trunk, a dict of pi and vf; got {net_arch!r}"
            )
        for width in widths:
            check_count("each width in net_arch", width)
    return [list(widths) for widths in towers]


def _checksum(tensors: Iterable[th.Tensor]) -> int:
    """The sum of their bits, which is the same on every machine."""
    return sum(int(tensor.detach().cpu().float().numpy().view(np.int32).sum()) for tensor in tensors)


class FastPolicy(BasePolicy):
    """ReLU networks for the action's distribution and for the value.

    `FastPPO` passes its `policy_kwargs` to this constructor. As in SB3, the methods that take or give actions
    do so in the env's units. It has no `optimizer`, since FastPPO's is compiled.

    :param observation_space: any that SB3 takes. The parts of a `Dict` are flattened and joined
    :param action_space: a `Box`, `Discrete`, `MultiDiscrete` or `MultiBinary`
    :param lr_schedule: unused; SB3 passes it to every policy
    :param net_arch: the widths of the hidden layers, for each of actor and critic; or
        `{"pi": [...], "vf": [...]}`
    :param share_trunk: whether one network gives both the action and the value
    :param log_std_init: the log of a `Box` action's first deviation, as a share of half its range; from -4.9
        to 0.9. The deviation that is learned depends on the state
    :param normalize_features: whether to scale the features by their running mean and deviation, and clip
        them at 10 deviations. These statistics are saved with the policy, and outliers hardly count in them.
        They stay as they are at a learning rate of 0, and for good once anything but FastPPO has changed the
        actor's weights, so that a cloned policy goes on seeing what it was cloned on
    :param features_extractor_class: any that has no weights
    :param features_extractor_kwargs: keyword arguments for that class
    :param normalize_images: whether to divide images by 255
    :param activation_fn: only `torch.nn.ReLU`
    :param use_sde: only False
    """

    acting_only: ClassVar[tuple[str, ...]] = ()  # methods that a subclass overrides, and training may skip
    features_mean: th.Tensor
    features_variance: th.Tensor
    features_epsilon: th.Tensor
    value_mean: th.Tensor
    value_std: th.Tensor
    rollouts_seen: th.Tensor
    actor_checksum: th.Tensor  # of the weights as FastPPO left them

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        net_arch: NetArch = (64, 64),
        share_trunk: bool = False,
        log_std_init: float = 0.0,
        normalize_features: bool = True,
        features_extractor_class: type[BaseFeaturesExtractor] = FlattenExtractor,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        activation_fn: type[th.nn.Module] = th.nn.ReLU,
        use_sde: bool = False,
    ) -> None:
        check_choice("activation_fn", activation_fn, [th.nn.ReLU])
        check_choice("use_sde", use_sde, [False])
        check_choice("share_trunk", share_trunk, [True, False])
        check_number("log_std_init", log_std_init, -4.9, 0.9)
        super().__init__(
            observation_space,
            action_space,
            features_extractor_class,
            features_extractor_kwargs,
            normalize_images=normalize_images,
            squash_output=isinstance(action_space, spaces.Box),
        )
        self.net_arch = net_arch
        self.share_trunk = share_trunk
        self.log_std_init = log_std_init
        self.normalize_features = normalize_features
        self.action_coding = action_coding(action_space)
        self.features_extractor = self.make_features_extractor()
        if list(self.features_extractor.parameters()):
            raise ValueError("features_extractor_class must have no weights: FastPPO does not train it")
        n_features = self.features_extractor.features_dim
        self.towers = self._make_towers(n_features)

        self.register_buffer("features_mean", th.zeros(n_features))
        self.register_buffer("features_variance", th.ones(n_features))
        self.register_buffer("features_epsilon", th.full((n_features,), statistics.EPSILON))
        self.register_buffer("value_mean", th.tensor(0.0))
        self.register_buffer("value_std", th.tensor(1.0))
        self.register_buffer("rollouts_seen", th.tensor(0))
        self.register_buffer("actor_checksum", th.tensor(_checksum(self.towers[0].parameters())))
        self._built_shapes = {name: tensor.shape for name, tensor in self._trained_tensors().items()}

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        """As in SB3, but flattening takes a `Dict` too, and works in NumPy."""
        if self.features_extractor_class is FlattenExtractor:
            return FlatFeatures(self.observation_space, **self.features_extractor_kwargs)
        return super().make_features_extractor()

    def _make_towers(self, n_features: int) -> th.nn.ModuleList:
        """The actor and the critic; or one network, whose last output is the value."""
        coding = self.action_coding
        head_sizes = [coding.n_outputs + 1] if self.share_trunk else [coding.n_outputs, 1]
        towers = []
        for widths, size in zip(_hidden_widths(self.net_arch, self.share_trunk), head_sizes, strict=True):
            towers.append(_tower([n_features, *widths], size))
        if isinstance(coding, BoxActions):
            head: Any = towers[0][-1]
            head.bias.data[coding.size : coding.n_outputs] = raw_log_std(self.log_std_init)
        return th.nn.ModuleList(towers)

    # Acting, in torch

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        """The features before they are normalised.

        :param obs: a batch of observations
        :param features_extractor: the policy's own
        """
        return super().extract_features(counted_from_zero(obs, self.observation_space), features_extractor)

    def scaling(self) -> th.Tensor:
        """Three rows: each feature's mean, the factor that normalises it, and the limit that clips it."""
        factor = th.rsqrt(self.features_variance + self.features_epsilon)
        limit = th.full_like(factor, FEATURE_LIMIT if self.normalize_features else math.inf)
        return th.stack([self.features_mean, factor, limit])

    def features(self, observations: PyTorchObs) -> th.Tensor:
        """What the networks are given.

        :param observations: a batch
        """
        mean, factor, limit = self.scaling().unbind()
        features = self.extract_features(observations, self.features_extractor)
        return th.clamp((features - mean) * factor, -limit, limit)

    def mirror_back(self, observations: PyTorchObs | Observations, actions: Array) -> Array:
        """Where the network was shown a mirror image, mirror its action too.

        :param observations: a batch, in the library of `actions`
        :param actions: a row for each observation, in the network's units
        """
        if not isinstance(self.features_extractor, ArrayFeatures):
            return actions
        sides: Any = self.features_extractor.sides(observations)  # type: ignore[type-var]
        if sides is None:
            return actions
        return self.action_coding.mirrored(actions, sides[:, None])

    def _actor_outputs(self, observations: PyTorchObs) -> th.Tensor:
        return self.towers[0](self.features(observations))[:, : self.action_coding.n_outputs]

    def _distribution_and_values(self, observations: PyTorchObs) -> tuple[Distribution, th.Tensor]:
        features = self.features(observations)
        outputs = th.cat([tower(features) for tower in self.towers], dim=1)
        mirror_back = functools.partial(self.mirror_back, observations)
        distribution = self.action_coding.distribution(outputs[:, :-1], mirror_back)
        return distribution, self.value_mean + self.value_std * outputs[:, -1:]

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """The actions before clipping, the values, and the actions' log-probabilities.

        :param obs: a batch of observations
        :param deterministic: whether to take the most likely actions, or to draw them
        """
        distribution, values = self._distribution_and_values(obs)
        actions = distribution.get_actions(deterministic)
        log_probs = distribution.log_prob(actions)
        return actions.reshape(-1, *self.action_space.shape or ()), values, log_probs

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        """The distribution of the actions before clipping, as one of SB3's classes.

        :param obs: a batch of observations
        """
        return self._distribution_and_values(obs)[0]

    def evaluate_actions(self, obs: PyTorchObs, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor, Any]:
        """The values, the actions' log-probabilities, and the entropies.

        :param obs: a batch of observations
        :param actions: one for each observation
        """
        distribution, values = self._distribution_and_values(obs)
        if isinstance(self.action_space, spaces.Discrete):
            actions = actions.reshape(-1)
        else:
            actions = actions.reshape(-1, self.action_coding.size).to(values.dtype)
        return values, distribution.log_prob(actions), distribution.entropy()

    def predict_values(self, obs: PyTorchObs) -> th.Tensor:
        """The critic's values, in the units of the rewards.

        :param obs: a batch of observations
        """
        return self._distribution_and_values(obs)[1]

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        """Box actions are from -1 to 1 here, as SB3 expects of a policy with `squash_output`."""
        coding = self.action_coding
        outputs = self._actor_outputs(observation)
        actions = coding.most_likely(th, outputs) if deterministic else coding.sample(outputs)
        actions = coding.for_predict(self.mirror_back(observation, actions))
        return actions.reshape(-1, *self.action_space.shape or ())

    # Acting, in NumPy: on one observation, torch's overhead would be most of the time

    def predict(
        self,
        observation: Observations,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The action for an observation, within the action space; and `state`.

        :param observation: one observation, or a batch
        :param state: unused, since the policy has no memory
        :param episode_start: unused likewise
        :param deterministic: whether to take the most likely action, or to draw one
        """
        check_observation(observation)
        if deterministic and isinstance(observation, np.ndarray) and self._suits_numpy(observation):
            rows = observation.astype(np.float32).reshape(-1, observation.shape[-1])
            shape = observation.shape[:-1] + (self.action_space.shape or ())
            return self.action_coding.unscaled(self._greedy(rows).reshape(shape)), state
        actions, state = super().predict(observation, state, episode_start, deterministic)
        return actions.astype(self.action_space.dtype, copy=False), state

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        """As in SB3, but an integer `Box` gets integers.

        :param scaled_action: from -1 to 1
        """
        return self.action_coding.unscaled(scaled_action)

    def _has_numpy_features(self) -> bool:
        space = self.observation_space
        is_plain_box = isinstance(space, spaces.Box) and not is_image_space(space)
        return is_plain_box and type(self.features_extractor).forward is ArrayFeatures.forward

    def _suits_numpy(self, observation: np.ndarray) -> bool:
        if observation.ndim not in (1, 2) or observation.shape[-1:] != self.observation_space.shape:
            return False
        mean = self.features_mean
        return mean.is_cpu and mean.dtype is th.float32 and self._has_numpy_features()

    def features_as_array(self, observations: Observations) -> np.ndarray:
        """`extract_features`, by the faster library.

        :param observations: a batch
        """
        extractor: Any = self.features_extractor
        if isinstance(observations, np.ndarray) and self._has_numpy_features():
            return extractor.compute(np, observations.astype(np.float32, copy=False))
        with torch_on_one_thread(), th.no_grad():
            return self.extract_features(obs_as_tensor(observations, self.device), extractor).numpy()

    def _greedy(self, rows: np.ndarray) -> np.ndarray:
        """A deterministic `_predict`, on views of torch's weights, so that nothing can be out of date."""
        extractor: Any = self.features_extractor
        values = extractor.compute(np, rows)
        if self.normalize_features:
            deviation = np.sqrt(self.features_variance.numpy() + self.features_epsilon.numpy())
            values = (values - self.features_mean.numpy()) / deviation
            values = np.minimum(np.maximum(values, -FEATURE_LIMIT), FEATURE_LIMIT)
        actor: Any = next(iter(self.towers))  # several times as fast as torch's indexing
        for depth, linear in enumerate(list(actor)[::2]):
            if depth > 0:
                values = np.maximum(values, 0)
            values = values.dot(linear.weight.data.numpy().T)
            values += linear.bias.data.numpy()
        actions = self.action_coding.most_likely(np, values)
        mirrored = self.mirror_back(rows, actions).astype(actions.dtype, copy=False)
        return self.action_coding.for_predict(mirrored)

    # What FastPPO needs for learning

    def linears(self) -> list[list[th.nn.Linear]]:
        """The linear layers of each tower."""
        return [list(tower)[::2] for tower in self.towers]  # type: ignore[call-overload]

    def _trained_tensors(self) -> dict[str, th.Tensor]:
        tensors: dict[str, th.Tensor] = dict(self.towers.named_parameters("towers"))
        for name in ("features_mean", "features_variance", "features_epsilon", "value_mean", "value_std"):
            tensors[name] = getattr(self, name)
        return tensors

    def check_is_plain(self) -> None:
        """Refuse all but the network that was built: the kernels know no other, and train all of it."""
        for name, method in vars(FastPolicy).items():
            is_fixed = callable(method) and name not in _FREE_METHODS and name not in self.acting_only
            if is_fixed and getattr(type(self), name) is not method:
                raise TypeError(f"FastPPO would not train through an override of {name}; use SB3's PPO")
        for tower in self.towers:
            kinds = [type(layer) for layer in tower]  # type: ignore[attr-defined]
            if kinds != [th.nn.Linear, th.nn.ReLU] * (len(kinds) // 2) + [th.nn.Linear]:
                raise TypeError(f"FastPPO trains Linear and ReLU layers in turn only, got {tower}")
        if list(self.features_extractor.parameters()):
            raise ValueError("the features_extractor must have no weights: FastPPO does not train it")
        if (self.features_extractor.features_dim,) != self._built_shapes["features_mean"]:
            raise ValueError("the features_extractor has another features_dim than the policy was built for")

        tensors = self._trained_tensors()
        if tensors.keys() != self._built_shapes.keys():
            changed = min(tensors.keys() ^ self._built_shapes.keys())
            raise ValueError(f"the policy has gained or lost {changed}; give another net_arch to a new one")
        for name, tensor in tensors.items():
            if tensor.shape != self._built_shapes[name]:
                raise ValueError(
                    f"the policy's {name} has shape {tuple(tensor.shape)}, but was built with "
                    f"{tuple(self._built_shapes[name])}; give another net_arch to a new one"
                )
            if tensor.dtype is not th.float32 or not tensor.is_cpu:
                raise ValueError(
                    f"FastPPO learns in float32 on the CPU, but {name} is {tensor.dtype} on {tensor.device}"
                )
            if isinstance(tensor, th.nn.Parameter) and not tensor.requires_grad:
                raise ValueError(f"FastPPO trains all weights, but {name} has requires_grad=False")

    def was_trained_elsewhere(self) -> bool:
        """Whether anything but FastPPO has changed the actor, as cloning does."""
        return _checksum(self.towers[0].parameters()) != int(self.actor_checksum)

    def mark_as_trained_here(self) -> None:
        """Note that the actor's present weights are FastPPO's work."""
        self.actor_checksum.fill_(_checksum(self.towers[0].parameters()))

    @th.no_grad()
    def track_features(self, observations: PyTorchObs) -> None:
        """Take one more rollout into the mean and variance of the features.

        :param observations: a sample of the rollout's
        """
        mean = self.features_mean
        variance = self.features_variance
        is_first = not mean.any() and bool((variance == 1).all())
        features = self.extract_features(observations, self.features_extractor)
        features = statistics.without_outliers(features, mean, 0 * variance if is_first else variance)
        share = 1 if is_first else 1 / max(int(self.rollouts_seen), 1)
        self.features_mean, self.features_variance = statistics.blend(mean, variance, features, share)
        self.features_epsilon = statistics.epsilon_for(self.features_mean, self.features_variance)

    @th.no_grad()
    def track_returns(self, returns: th.Tensor) -> None:
        """Follow the returns with the critic's units, and keep its values (van Hasselt et al., 2016).

        :param returns: those of a rollout
        """
        self.rollouts_seen += 1
        share = max(1 / int(self.rollouts_seen), VALUE_UNITS_RATE)
        mean, variance = statistics.blend(self.value_mean, self.value_std**2, returns, share)
        std = th.maximum(variance.sqrt(), 0.01 * mean.abs() + 1e-6)
        head = self.linears()[-1][-1]
        head.weight[-1] *= self.value_std / std
        head.bias[-1] = (self.value_std * head.bias[-1] + self.value_mean - mean) / std
        self.value_mean = mean
        self.value_std = std

    # Storing

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "net_arch": self.net_arch,
            "share_trunk": self.share_trunk,
            "log_std_init": self.log_std_init,
            "normalize_features": self.normalize_features,
            "features_extractor_class": self.features_extractor_class,
            "features_extractor_kwargs": self.features_extractor_kwargs,
        }

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """The files of release 0.2.0 lack two buffers."""
        if f"{prefix}features_mean" in state_dict and f"{prefix}actor_checksum" not in state_dict:
            actor = [tensor for name, tensor in state_dict.items() if name.startswith(f"{prefix}towers.0.")]
            state_dict[f"{prefix}actor_checksum"] = th.tensor(_checksum(actor))
            state_dict[f"{prefix}features_epsilon"] = th.full_like(self.features_mean, statistics.EPSILON)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An encoded agent's policy file holds a pickle of this one, which in 0.2.0 had less in it."""
        super().__setstate__(state)
        if "action_coding" not in state:
            self.action_coding = action_coding(self.action_space)
            self.register_buffer("features_epsilon", th.full_like(self.features_mean, statistics.EPSILON))
            self.register_buffer("actor_checksum", th.tensor(_checksum(self.towers[0].parameters())))
            self._built_shapes = {name: tensor.shape for name, tensor in self._trained_tensors().items()}
