"""The actor-critic behind an autoencoder (paper 1, section 4), and the cure for its instability."""

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from agents.autoencoder.algorithm import AEStateWrapper
from agents.autoencoder.policy import AEPolicy
from agents.autoencoder.state_buffer import StateBuffer
from agents.common.settings import settings_of
from agents.ngnet import updates
from agents.ngnet.actor_critic import SEGMENT_STEPS, NGnetActorCritic
from agents.ngnet.network import Grid
from agents.ngnet.ranges import Inputs
from agents.ngnet.rollout import Segment
from pendulum_envs.checks import check_choice, check_count, check_positive

# The default `refit_window`. Many envs go through their episodes side by side, and the critic must keep up
# with where they are, so their window is shorter.
REFIT_WINDOW = 20_000
REFIT_WINDOW_OF_MANY_ENVS = 5000
LIMITED_STEPS = 1_000_000  # after these the actor's weights have their full range, whatever the rewards


class AEActorCritic(NGnetActorCritic, AEStateWrapper, encoder_before="critic"):
    """Paper 1's agent: `NGnetActorCritic` with a five-layer autoencoder before its critic.

    After each episode the encoder is trained first, and the TD errors use the new codes. `raw_actor`,
    `single_pass` and `state_buffer` are the paper's three measures. `value_head`, `trig` and `refit` are our
    cure for its instability. `AEStateWrapper("NGnetPolicy", env)` makes an `AEActorCritic` too.

    The autoencoder and its states are saved with the model. The settings that shape them cannot change
    afterwards: `latent_dim`, `hidden_units`, `code_grid`, `raw_actor`, `trig`, `selection`, `buffer_states`
    and `refit_window`.

    :param policy: `"NGnetPolicy"`
    :param env: an env with `Box` observations and actions, or its id
    :param learning_rate: the actor's, beta; a number or a schedule
    :param latent_dim: the values in the code; at most `hidden_units`
    :param hidden_units: the width of the encoder, the decoder and the value head; at most 4,096
    :param code_grid: as `grid`, for the networks that read the code
    :param raw_actor: measure (a): the actor reads the state, and only the critic reads the code
    :param single_pass: measure (b): one pass over the states an episode, instead of up to `max_passes`
    :param state_buffer: measure (c): train on states from a buffer, instead of the last episode's
    :param value_head: also predict the lambda-return from the code
    :param trig: read each periodic input as its cosine and its sine
    :param refit: after each update of the encoder, refit the critic to the returns of recent states, in the
        place of equation 12 and `critic_learning_rate`
    :param selection: which states the buffer keeps: the `"latest"`, a uniform `"reservoir"`, an even
        `"coverage"` of the state space, or those of the highest reconstruction `"error"`
    :param encoder: `"autoencoder"`, or `"pca"` as a control
    :param freeze_after: the episodes after which the encoder stays as it is; None for never
    :param encoder_learning_rate: Adam's. It falls with `settling_steps`, as the actor's rate does
    :param batch_size: of the encoder's minibatches
    :param train_states: the states that are drawn from the buffer for one update
    :param buffer_states: the states that the buffer holds
    :param target_error: without `single_pass`, the reconstruction error that ends an update
    :param max_passes: without `single_pass`, the most passes in an update
    :param reconstruction_weight: of the reconstruction's loss, beside the value head's
    :param refit_states: the states that are drawn for one refit
    :param refit_window: the latest states that they are drawn from; by default 20,000, and 5,000 from 16
        envs up
    :param ridge: the penalty on the change of the weights in a refit
    :param _init_setup_model: whether to build the networks now, which `load` does later
    :param kwargs: the other settings of `NGnetActorCritic`
    """

    algorithm_name = AEStateWrapper.algorithm_name
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"NGnetPolicy": AEPolicy}
    fixed_settings: ClassVar[tuple[str, ...]] = (
        *NGnetActorCritic.fixed_settings,
        "latent_dim",
        "hidden_units",
        "code_grid",
        "raw_actor",
        "trig",
        "selection",
        "buffer_states",
        "refit_window",
    )
    policy: AEPolicy

    def __init__(
        self,
        policy: str | type[AEPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 5.0,
        *,
        latent_dim: int = 3,
        hidden_units: int = 32,
        code_grid: Grid = "auto",
        raw_actor: bool = True,
        single_pass: bool = True,
        state_buffer: bool = True,
        value_head: bool = True,
        trig: bool = True,
        refit: bool = True,
        selection: str = "latest",
        encoder: str = "autoencoder",
        freeze_after: int | None = None,
        encoder_learning_rate: float = 1e-3,
        batch_size: int = 32,
        train_states: int = 1000,
        buffer_states: int = 40_000,
        target_error: float = 1e-3,
        max_passes: int = 10,
        reconstruction_weight: float = 0.05,
        refit_states: int = 1500,
        refit_window: int | None = None,
        ridge: float = 0.3,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(policy, env, learning_rate, _init_setup_model=False, **kwargs)
        self.latent_dim = latent_dim
        self.hidden_units = hidden_units
        self.code_grid = code_grid
        self.raw_actor = raw_actor
        self.single_pass = single_pass
        self.state_buffer = state_buffer
        self.value_head = value_head
        self.trig = trig
        self.refit = refit
        self.selection = selection
        self.encoder = encoder
        self.freeze_after = freeze_after
        self.encoder_learning_rate = encoder_learning_rate
        self.batch_size = batch_size
        self.train_states = train_states
        self.buffer_states = buffer_states
        self.target_error = target_error
        self.max_passes = max_passes
        self.reconstruction_weight = reconstruction_weight
        self.refit_states = refit_states
        self.refit_window = refit_window
        self.ridge = ridge
        if _init_setup_model:
            self._setup_model()

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_encoder_settings()
        for name in ("raw_actor", "refit"):
            check_choice(name, getattr(self, name), (True, False))
        check_count("refit_states", self.refit_states)
        check_positive("ridge", self.ridge)
        if self.refit_window is not None:
            check_count("refit_window", self.refit_window)

    @classmethod
    def _check_arguments(cls, policy: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if isinstance(policy, str) and policy not in cls.policy_aliases:
            raise ValueError(
                f'policy must be "NGnetPolicy" or an algorithm\'s class, such as PPO; got {policy!r}'
            )
        for name in kwargs:
            if name in settings_of(cls._subclasses["algorithm"]) and name not in settings_of(cls):
                raise ValueError(f'{name} is for AEStateWrapper around an algorithm, not "NGnetPolicy"')

    def _policy_settings(self) -> dict[str, Any]:
        names = ("latent_dim", "hidden_units", "trig", "raw_actor", "code_grid")
        return super()._policy_settings() | {name: getattr(self, name) for name in names}

    def _setup_model(self) -> None:
        super()._setup_model()
        if not hasattr(self, "_kept_states"):  # a loaded model has its own
            self._make_buffers()

    def _make_buffers(self) -> None:
        state_size = len(self.policy.used)
        window = REFIT_WINDOW if self._segments_per_episode() == 1 else REFIT_WINDOW_OF_MANY_ENVS
        self._kept_states = StateBuffer(self.buffer_states, state_size, self.selection)
        self._recent_states = StateBuffer(self.refit_window or window, state_size)

    def _segments_per_episode(self) -> int:
        """Where many envs make the segments short, this many count as one episode for the costly steps."""
        return SEGMENT_STEPS // self._segment_steps() if self.n_steps is None else 1

    def _use_inputs(self, inputs: Inputs) -> None:
        super()._use_inputs(inputs)
        self._make_buffers()

    def _level_critic(self, segment: Segment) -> None:
        """A refitted critic starts at the value of the first rewards.

        It follows stored returns, so from 0 it would take some 80 episodes to get there. Until then the
        states seen least look best, and the actor can learn to flee from the start, beyond the noise's reach.
        """
        if not self.refit:
            super()._level_critic(segment)
        elif not (self._n_updates or segment.terminated or self.policy.critic.weights.any()):
            self._start_from(float(segment.rewards.mean()))

    def _start_from(self, reward: float) -> None:
        super()._start_from(reward)
        self._make_buffers()  # their returns were the old critic's

    def _learn_from(self, segment: Segment, scaled: np.ndarray) -> None:
        """Steps 9 to 12 of section 4.2. `scaled` has the segment's states, and the one that follows them."""
        policy = self.policy
        states = scaled[:-1]
        if self._kept_states.state_size != len(policy.used):  # another policy's inputs have been taken over
            self._make_buffers()
        needs_returns = self.value_head or self.refit
        returns = self._lambda_returns(segment, scaled) if needs_returns else np.zeros(len(states))
        episode, segment_in_episode = divmod(self._n_updates, self._segments_per_episode())
        update_is_due = segment_in_episode == 0
        refit_is_due = self.refit and update_is_due

        if self.refit:
            self._recent_states.add(states, returns, self._rng)
        if refit_is_due:
            anchors, anchor_returns, _ = self._recent_states.sample(self.refit_states, self._rng)
            actor_outputs = None if self.raw_actor else policy.actor(policy.actor_inputs(anchors))

        if self.freeze_after is None or episode < self.freeze_after:
            if self.state_buffer:
                self._keep_states(policy.autoencoder, self._kept_states, states, returns)
            if update_is_due:
                self._update_encoder(states, returns)

        codes = policy.critic_inputs(scaled)
        policy.critic.grow(codes)
        policy.actor.grow(scaled if self.raw_actor else codes)
        if refit_is_due:
            anchor_codes = policy.critic_inputs(anchors)
            policy.critic.refit(anchor_codes, anchor_returns[:, None], self.ridge)
            if actor_outputs is not None:  # the policy stays as it was while the code moves under it
                policy.actor.refit(anchor_codes, actor_outputs, self.ridge)

        critic_basis = policy.critic.basis(codes)
        actor_basis = policy.actor.basis(scaled) if self.raw_actor else critic_basis
        previous_weights = policy.actor.weights
        self._update_networks(segment, critic_basis, actor_basis, train_critic=not self.refit)
        if self.update == "normalised":
            limits = np.maximum(self._actor_weight_limit(), np.abs(previous_weights))
            policy.actor.weights = np.clip(policy.actor.weights, -limits, limits)

    def _actor_weight_limit(self) -> float:
        """How far an update may take a weight: at first no further than the noise can overturn.

        The first thing that pays on the cart-pole is one full push, which lifts the pole a little and
        loses the cart. An actor that saturates there never sees anything else again. The limit rises as
        the rewards near their best, and with time, since sparse rewards never do.
        """
        lowest, highest = self._reward_range
        reward_share = (self._recent_reward - lowest) / (highest - lowest) if highest > lowest else 0.0
        time_share = self._steps_learned / LIMITED_STEPS
        return self.noise + updates.WEIGHT_LIMIT * max(reward_share, time_share)

    def _cure_for_the_critic(self) -> str:
        return f"raise ridge ({self.ridge})" if self.refit else super()._cure_for_the_critic()

    def _lambda_returns(self, segment: Segment, scaled: np.ndarray) -> np.ndarray:
        values = self.policy.critic(self.policy.critic_inputs(scaled))[:, 0]
        errors = updates.td_errors(segment.rewards, values, self.gamma, segment.terminated)
        return values[:-1] + updates.traced(errors, self.trace_decay)

    def _update_encoder(self, states: np.ndarray, returns: np.ndarray) -> None:
        """Train on a sample of the kept states, or without `state_buffer` on these."""
        places = None
        if self.state_buffer:
            states, returns, places = self._kept_states.sample(self.train_states, self._rng)
        targets = (returns - returns.mean()) / (returns.std() + 1e-30)
        rate = self.encoder_learning_rate * self._settling()
        autoencoder = self.policy.autoencoder
        with autoencoder.restored_on_error():
            self._train_encoder(autoencoder, states, targets, places, rate)
