"""The actor-critic behind an autoencoder (paper 1, section 4), and the cure for its instability."""

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from agents.autoencoder.algorithm import AEStateWrapper
from agents.autoencoder.policy import AEPolicy
from agents.autoencoder.state_buffer import StateBuffer
from agents.common.algorithm import DivergenceError, settings_of
from agents.ngnet import updates
from agents.ngnet.actor_critic import SEGMENT_STEPS, NGnetActorCritic
from agents.ngnet.network import Grid
from agents.ngnet.ranges import Inputs
from agents.ngnet.rollout import Segment
from pendulum_envs.checks import check_choice, check_count, check_positive


class AEActorCritic(NGnetActorCritic, AEStateWrapper, encoder_before="critic"):
    """After each episode the encoder is trained first, and the TD errors use the new codes.

    The paper's measures:

    :param raw_actor: (a) the actor reads the state, and only the critic reads the code
    :param single_pass: (b) one pass an episode, instead of training to `target_error` or `max_passes`
    :param state_buffer: (c) train on `train_states` drawn from `buffer_states`, not on the last episode

    The cure:

    :param value_head: also predict the lambda-return from the code, beside `reconstruction_weight`
    :param trig: read periodic inputs as a cosine and a sine
    :param refit: in place of equation 12, refit the critic after each change of the encoder to the returns of
        `refit_states` drawn from the latest `refit_window`, with `ridge` on the change of its weights

    And:

    :param selection: which states the buffer keeps: "latest", "reservoir", "coverage" or "error"
    :param encoder: "autoencoder", or "pca" as a control
    :param freeze_after: stop training the encoder after this many updates
    :param code_grid: as `grid`, for the networks that read the code

    Other keyword arguments are those of `NGnetActorCritic`.
    """

    algorithm_name = AEStateWrapper.algorithm_name
    policy_aliases = AEStateWrapper.policy_aliases
    fixed_settings: ClassVar[tuple[str, ...]] = (
        *NGnetActorCritic.fixed_settings,
        *("latent_dim", "hidden_units", "code_grid", "raw_actor", "trig"),
        *("selection", "buffer_states", "refit_window"),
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
        self.latent_dim, self.hidden_units, self.code_grid = latent_dim, hidden_units, code_grid
        self.raw_actor, self.single_pass, self.state_buffer = raw_actor, single_pass, state_buffer
        self.value_head, self.trig, self.refit = value_head, trig, refit
        self.selection, self.encoder, self.freeze_after = selection, encoder, freeze_after
        self.encoder_learning_rate, self.batch_size = encoder_learning_rate, batch_size
        self.train_states, self.buffer_states = train_states, buffer_states
        self.target_error, self.max_passes = target_error, max_passes
        self.reconstruction_weight = reconstruction_weight
        self.refit_states, self.refit_window, self.ridge = refit_states, refit_window, ridge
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
        self._kept_states = StateBuffer(self.buffer_states, len(self.policy.used), self.selection)
        # Many envs go through their episodes abreast, and the critic must keep up with where they are.
        window = self.refit_window or (20_000 if self._parts() == 1 else 5000)
        self._recent_states = StateBuffer(window, len(self.policy.used))

    def _parts(self) -> int:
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
        policy, states = self.policy, scaled[:-1]
        needs_returns = self.value_head or self.refit
        returns = self._lambda_returns(segment, scaled) if needs_returns else np.zeros(len(states))
        episode, part = divmod(self._n_updates, self._parts())
        if self.refit:
            self._recent_states.add(states, returns, self._rng)
        if refit := self.refit and not part:
            anchors, anchor_returns, _ = self._recent_states.sample(self.refit_states, self._rng)
            drives = None if self.raw_actor else policy.actor(policy.actor_inputs(anchors))
        if self.freeze_after is None or episode < self.freeze_after:
            self._keep(states, returns)
            if not part:
                self._train_encoder(states, returns)
        codes = policy.critic_inputs(scaled)
        actor_inputs = scaled if self.raw_actor else codes
        policy.critic.grow(codes)
        policy.actor.grow(actor_inputs)
        if refit:
            anchor_codes = policy.critic_inputs(anchors)
            policy.critic.refit(anchor_codes, anchor_returns[:, None], self.ridge)
            if drives is not None:  # the policy stays as it was while the code moves under it
                policy.actor.refit(anchor_codes, drives, self.ridge)
        critic_basis = policy.critic.basis(codes)
        actor_basis = policy.actor.basis(scaled) if self.raw_actor else critic_basis
        self._update_networks(segment, critic_basis, actor_basis, train_critic=not self.refit)

    def _cure_for_the_critic(self) -> str:
        return f"raise ridge ({self.ridge})" if self.refit else super()._cure_for_the_critic()

    def _lambda_returns(self, segment: Segment, scaled: np.ndarray) -> np.ndarray:
        values = self.policy.critic(self.policy.critic_inputs(scaled))[:, 0]
        errors = updates.td_errors(segment.rewards, values, self.gamma, segment.terminated)
        return values[:-1] + updates.traced(errors, self.trace_decay)

    def _keep(self, states: np.ndarray, returns: np.ndarray) -> None:
        if self.state_buffer:
            by_error = self.selection == "error"
            errors = self.policy.autoencoder.reconstruction_errors(states) if by_error else None
            self._kept_states.add(states, returns, self._rng, errors)

    def _train_encoder(self, states: np.ndarray, returns: np.ndarray) -> None:
        """Step 9 of section 4.2."""
        autoencoder, by_error = self.policy.autoencoder, self.state_buffer and self.selection == "error"
        if self.state_buffer:
            states, returns, places = self._kept_states.sample(self.train_states, self._rng)
        if self.encoder == "pca":
            autoencoder.fit_principal_components(states)
            return
        before = {name: array.copy() for name, array in autoencoder.arrays().items()}
        targets = (returns - returns.mean()) / (returns.std() + 1e-30)
        for _ in range(1 if self.single_pass else self.max_passes):
            order = self._rng.permutation(len(states))
            error = autoencoder.train_pass(
                states[order],
                self.encoder_learning_rate * self._settling(),
                self.batch_size,
                targets[order] if self.value_head else None,
                self.reconstruction_weight,
            )
            if error < self.target_error:
                break
        if not (error < 1e12 and np.isfinite(autoencoder.arrays()["numbers"]).all()):
            autoencoder.set_arrays(**before)
            raise DivergenceError(
                f"the encoder diverged; lower encoder_learning_rate ({self.encoder_learning_rate})"
            )
        if by_error:
            self._kept_states.reprioritise(places, autoencoder.reconstruction_errors(states))
        self.logger.record("train/reconstruction_error", error)
