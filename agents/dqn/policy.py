"""The Q-network of the `dqn` recipe."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from pendulum_envs.tasks.triple_pendulum import ANGLES, HISTORY


class AngleHistoryFeatures(BaseFeaturesExtractor):
    """Each link's newest angle as sine and cosine, and its last change, which is its velocity.

    :param observation_space: TriplePendulum-v0's default one: the latest angles of each link, newest first
    :param speed_scale: multiplies the changes, which are small beside a sine
    """

    def __init__(self, observation_space: spaces.Box, speed_scale: float = 10.0) -> None:
        if observation_space.shape != (ANGLES,):
            raise ValueError(
                "AngleHistoryFeatures reads TriplePendulum-v0's default observation only; "
                "set another policy_kwargs.features_extractor_class"
            )
        n_links = ANGLES // HISTORY
        super().__init__(observation_space, features_dim=3 * n_links)
        self.speed_scale = speed_scale

    def forward(self, observations: th.Tensor) -> th.Tensor:
        """The sines, then the cosines, then the changes.

        :param observations: a batch
        """
        newest = observations[:, ::HISTORY]
        previous = observations[:, 1::HISTORY]
        return th.cat([newest.sin(), newest.cos(), self.speed_scale * (newest - previous)], dim=1)


class _ValueAndAdvantage(th.nn.Module):
    """A dueling head (Wang et al., 2016) without weights of its own.

    The mean of the outputs is the state's value, and what is left of each is its action's advantage.
    """

    def __init__(
        self, n_actions: int, value_scale: float, advantage_scale: float, initial_value: float
    ) -> None:
        super().__init__()
        self.initial_value = initial_value
        to_value = th.full((n_actions, n_actions), 1 / n_actions)
        to_advantages = th.eye(n_actions) - to_value
        self.register_buffer("mix", value_scale * to_value + advantage_scale * to_advantages)

    def forward(self, outputs: th.Tensor) -> th.Tensor:
        return outputs @ self.get_buffer("mix") + self.initial_value


class ScaledDQNPolicy(DQNPolicy):
    """Scales the network's outputs up to the size of the returns, so that rewards can stay raw.

    :param args: as for SB3's `DQNPolicy`
    :param value_scale: multiplies the mean of the outputs, which is the state's value
    :param advantage_scale: multiplies each output's difference from that mean
    :param initial_value: is added to every output. A high one makes untried actions look good
    :param kwargs: as for SB3's `DQNPolicy`
    """

    def __init__(
        self,
        *args: Any,
        value_scale: float = 1.0,
        advantage_scale: float = 1.0,
        initial_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self._scales = {
            "value_scale": value_scale,
            "advantage_scale": advantage_scale,
            "initial_value": initial_value,
        }
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> QNetwork:
        """SB3's network, with the scaling after its last layer."""
        network = super().make_q_net()
        network.q_net.append(_ValueAndAdvantage(int(network.action_space.n), **self._scales))
        return network.to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._scales
