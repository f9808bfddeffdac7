"""A network from a chain's observation to its action. It knows neither the time nor the plan."""

from collections.abc import Sequence
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule

from agents.swing_up.features import Layout


def _with_differences(values: th.Tensor) -> th.Tensor:
    """Each link's value, and then each link's less that of the link before it."""
    return th.cat([values, values[:, 1:] - values[:, :-1]], dim=1)


class ChainFeatures(BaseFeaturesExtractor):
    """The cart, and each link's sine, cosine and spin, both absolute and against its neighbour.

    :param observation_space: that of a cart-pole, a chain or a Furuta pendulum
    """

    def __init__(self, observation_space: spaces.Box) -> None:
        layout = Layout.of(observation_space)
        n_angles = 2 * layout.links - 1
        super().__init__(observation_space, layout.base.stop + 3 * n_angles)
        self.layout = layout

    def forward(self, observations: th.Tensor) -> th.Tensor:
        base = observations[:, self.layout.base]
        angles = _with_differences(observations[:, self.layout.angles])
        spins = _with_differences(observations[:, self.layout.spins])
        return th.cat([base / 2, 2 * angles.sin(), angles.cos(), spins / 4], dim=1)


class ImitationPolicy(BasePolicy):
    """The network of `PlanImitation`.

    :param observation_space: that of a cart-pole, a chain or a Furuta pendulum
    :param action_space: a value for each motor
    :param lr_schedule: the learning rate, by the share of the training that remains
    :param net_arch: the widths of the hidden layers
    """

    low: th.Tensor
    high: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: Sequence[int] = (128, 128, 128),
    ) -> None:
        super().__init__(observation_space, action_space)
        self.net_arch = list(net_arch)
        self.features = ChainFeatures(observation_space)
        layers = create_mlp(self.features.features_dim, action_space.shape[0], self.net_arch, th.nn.SiLU)
        self.network = th.nn.Sequential(*layers)
        self.optimizer = th.optim.Adam(self.parameters(), lr_schedule(1), betas=(0.9, 0.99), fused=True)
        self.register_buffer("low", th.tensor(action_space.low, dtype=th.float32), persistent=False)
        self.register_buffer("high", th.tensor(action_space.high, dtype=th.float32), persistent=False)

    def forward(self, observation: th.Tensor, deterministic: bool = True) -> th.Tensor:
        """The actions, within their space. `network` learns the teacher's commands before they are clipped.

        :param observation: a row for each env
        :param deterministic: makes no difference, since the policy never explores
        """
        commands = self.network(self.features(observation.to(self.low.dtype)))
        return th.clamp(commands, self.low, self.high)

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        assert isinstance(observation, th.Tensor)
        return self.forward(observation)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "lr_schedule": self._dummy_schedule,
            "net_arch": self.net_arch,
        }
