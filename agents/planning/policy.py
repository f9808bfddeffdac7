"""A network from a chain's observation to its action. It is told neither the time nor the plan."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule


class ChainFeatures(BaseFeaturesExtractor):
    """The cart, and each link's sine, cosine and spin, both absolute and against its neighbour."""

    def __init__(self, observation_space: spaces.Box) -> None:
        self.first = 0 if observation_space.bounded_above[0] else 2  # a cart has no bound; an angle has
        links = (observation_space.shape[0] - self.first) // 2
        super().__init__(observation_space, self.first + 3 * (2 * links - 1))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        angles, spins = observations[:, self.first :: 2], observations[:, self.first + 1 :: 2]
        angles, spins = (th.cat([own, own[:, 1:] - own[:, :-1]], dim=1) for own in (angles, spins))
        return th.cat([observations[:, : self.first] / 2, 2 * angles.sin(), angles.cos(), spins / 4], dim=1)


class ImitationPolicy(BasePolicy):
    low: th.Tensor
    high: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: Any = (128, 128, 128),
    ) -> None:
        super().__init__(observation_space, action_space)
        self.net_arch, self.features = list(net_arch), ChainFeatures(observation_space)
        self.network = th.nn.Sequential(
            *create_mlp(self.features.features_dim, action_space.shape[0], self.net_arch, th.nn.SiLU)
        )
        self.optimizer = th.optim.Adam(self.parameters(), lr_schedule(1), betas=(0.9, 0.99), fused=True)
        for name, limit in (("low", action_space.low), ("high", action_space.high)):
            self.register_buffer(name, th.tensor(limit, dtype=th.float32), persistent=False)

    def forward(self, observation: Any, deterministic: bool = True) -> th.Tensor:
        """Within the action space. `network` learns the teacher's commands before they are clipped."""
        commands = self.network(self.features(observation.to(self.low.dtype)))
        return th.clamp(commands, self.low, self.high)

    _predict = forward

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own_spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return own_spaces | {"lr_schedule": self._dummy_schedule, "net_arch": self.net_arch}
