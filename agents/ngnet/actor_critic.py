"""The actor-critic of paper 1 (section 2.6, with the episode-end updates of section 4.2)."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv
from threadpoolctl import ThreadpoolController

from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.callbacks import needs_every_step
from agents.common.observations import check_observation
from agents.ngnet import updates
from agents.ngnet.basis import Activations
from agents.ngnet.fast_forward import FastForward
from agents.ngnet.network import Grid
from agents.ngnet.normalisers import Normalisers
from agents.ngnet.player import Player
from agents.ngnet.policy import NGnetPolicy
from agents.ngnet.ranges import Inputs, check_periods, published
from agents.ngnet.rollout import Segment
from agents.ngnet.warm_up import WarmUp, bare_observations, shows_bare_observations
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive

MAX_STEPS = 1_000_000  # of `n_steps`
SEGMENT_STEPS = 1000  # the default `n_steps` of a few envs
ROUND_STEPS = 8000  # more envs get shorter segments, so that all together take this many steps on one policy
SHORTEST_SEGMENT = 160  # about twice the default discount's horizon; shorter segments learn worse
OFFSET_STEPS = 10_000  # enough to see where the rewards lie

_thread_pools = functools.cache(ThreadpoolController)  # finding them takes longer than a short `learn`


class NGnetActorCritic(Algorithm):
    """An actor-critic on normalised Gaussian networks, for any `Box` observations and actions.

    The weights change after each segment: an episode, or `n_steps` of one. The settings that shape the
    networks are fixed once the agent is built: `grid`, `width`, `spacing`, `max_units`, `input_ranges`,
    `periodic` and `policy_kwargs`.

    :param policy: "NGnetPolicy", or a subclass of that policy
    :param env: an env, a `VecEnv` or an id
    :param learning_rate: the actor's (the paper's beta): a number, or a function of the progress remaining
    :param critic_learning_rate: the paper's alpha. With the normalised update, 1 moves a unit by its whole
        mean error
    :param gamma: the discount
    :param trace_decay: the paper's lambda. The critic's trace decays by this alone in a step, without `gamma`
    :param noise: the paper's sigma: the exploration noise's standard deviation, before the sigmoid
    :param noise_correlation: the correlation between one step's noise and the next
    :param update: "normalised", or "paper" for equations 12 and 15 as printed, which need far lower rates
    :param grid: the units on each axis, as one count or a count for each input (1,000,000 units at most).
        "incremental" places units where the states are. "auto" is a grid up to five inputs, and
        incremental beyond
    :param width: a unit's standard deviation, in spacings between units
    :param spacing: the least distance between incremental units, with each input's range at [-1, 1].
        By default `0.18 * sqrt(inputs)`
    :param max_units: the most incremental units, up to 20,000
    :param input_ranges: (low, high) for each input. By default the env's, or else those of a warm-up.
        A periodic input's range is its period, and the others are clamped at 1.5 times their range
    :param periodic: for each input, whether its range wraps around. By default found as the ranges are
    :param settling_steps: the actor's rate is divided by `1 + steps / settling_steps`. None keeps the rate
    :param warmup_steps: the steps of random play that find the ranges, if they are not known
    :param n_steps: a longer episode is learned from in parts of this many steps. By default
        `8000 / envs`, within 160 to 1,000; with the paper's update, 1,000
    :param policy_kwargs: arguments of the policy, which take the place of the settings of the same name
    :param stats_window_size: how many of the latest episodes the logged means cover
    :param tensorboard_log: the folder for TensorBoard's logs, or None for no logs
    :param verbose: 0 prints nothing, and 1 prints the logs
    :param seed: seeds the agent and the env. Without one, the agent follows SB3's `set_random_seed`
    :param device: accepted as in SB3; these networks always run on the CPU
    :param _init_setup_model: whether to build the networks now; `load` builds them later
    """

    algorithm_name = "NGnetActorCritic"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"NGnetPolicy": NGnetPolicy}
    fixed_settings: ClassVar[tuple[str, ...]] = (
        *Algorithm.fixed_settings,
        *("grid", "width", "spacing", "max_units", "input_ranges", "periodic"),
    )
    policy: NGnetPolicy
    observation_space: spaces.Box

    def __init__(
        self,
        policy: str | type[NGnetPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 9.0,
        *,
        critic_learning_rate: float = 1.4,
        gamma: float = 0.986,
        trace_decay: float = 0.96,
        noise: float = 2.7,
        noise_correlation: float = 0.94,
        update: str = "normalised",
        grid: Grid = "auto",
        width: float = 0.53,
        spacing: float | None = None,
        max_units: int = 1000,
        input_ranges: ArrayLike | None = None,
        periodic: Sequence[bool] | np.ndarray | None = None,
        settling_steps: int | None = 400_000,
        warmup_steps: int = 4000,
        n_steps: int | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            policy,
            env,
            learning_rate,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device="cpu",
            support_multi_env=True,
            seed=seed,
        )
        self.critic_learning_rate = critic_learning_rate
        self.gamma = gamma
        self.trace_decay = trace_decay
        self.noise = noise
        self.noise_correlation = noise_correlation
        self.update = update
        self.grid = grid
        self.width = width
        self.spacing = spacing
        self.max_units = max_units
        self.input_ranges = input_ranges
        self.periodic = periodic
        self.settling_steps = settling_steps
        self.warmup_steps = warmup_steps
        self.n_steps = n_steps
        self._steps_learned = 0
        self._warm_up: WarmUp | None = None  # set until the ranges are known
        self._own_ranges = False  # whether the agent found the ranges, and not the user
        self._may_be_offset = False  # whether the critic started at 0, and no episode has terminated
        self._reward_range = [np.inf, -np.inf]  # the lowest and the highest reward so far
        self._recent_reward = 0.0
        self._sees_through_wrappers = False  # whether the env is wrapped, and shows what it observes beneath
        if _init_setup_model:
            self._setup_model()

    # Settings, and building the policy

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "policy" and hasattr(self, "policy"):
            self.policy.check_replaceable_by(value)
        super().__setattr__(name, value)

    def _check_settings(self) -> None:
        for name in ("observation_space", "action_space"):
            space = getattr(self, name, None)
            if not isinstance(space, spaces.Box):
                raise TypeError(f"{type(self).__name__} needs an env with a Box {name}, got {space}")
        if not callable(self.learning_rate):
            check_number("learning_rate", self.learning_rate, low=0)
        check_number("critic_learning_rate", self.critic_learning_rate, low=0)
        for name in ("gamma", "trace_decay", "noise_correlation"):
            check_number(name, getattr(self, name), 0, 1)
        check_positive("noise", self.noise)
        check_choice("update", self.update, ("normalised", "paper"))
        if self.settling_steps is not None:
            check_count("settling_steps", self.settling_steps)
        check_count("warmup_steps", self.warmup_steps)
        if self.n_steps is not None:
            check_count("n_steps", self.n_steps, high=MAX_STEPS)

    def _apply_setting(self, name: str) -> None:
        super()._apply_setting(name)
        if name in ("noise", "update"):
            self._set_noise()

    def _policy_settings(self) -> dict[str, Any]:
        names = ("periodic", "noise", "grid", "width", "spacing", "max_units")
        return {name: getattr(self, name) for name in names}

    def _setup_model(self) -> None:
        self._check_settings()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        self._setup_inputs()
        settings = self._policy_settings() | self.policy_kwargs
        self.policy = self.policy_class(self.observation_space, self.action_space, **settings)  # type: ignore[assignment]
        self._seed_policy()
        if self.input_ranges is not None:
            self.policy.ranges = self.input_ranges

    def _setup_inputs(self) -> None:
        """Fill in the ranges and periods that the user left out with the env's, if it publishes any."""
        if self.input_ranges is None and self._warm_up is None:
            self._warm_up = WarmUp(self.periodic)
            self._own_ranges = True
        if not self.num_timesteps:  # a trained model keeps the inputs that it was trained with
            if self.input_ranges is None:
                self.input_ranges = published(self.env, "observation_ranges")
            if self.periodic is None:
                self.periodic = published(self.env, "observation_periodic")
                check_periods(self.env, self.input_ranges)
        if self.periodic is None:
            self.periodic = [False] * spaces.flatdim(self.observation_space)
        if self.input_ranges is None and np.any(self.periodic):
            raise ValueError("periodic inputs need input_ranges, since the range is the period")

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the exploration, the env and the noise of `predict`.

        :param seed: the seed, or None to follow NumPy's global generator
        """
        super().set_random_seed(seed)
        if hasattr(self, "policy"):
            self._seed_policy()

    def _seed_policy(self) -> None:
        self.policy.rng = self._rng.spawn(1)[0] if self._seeded else None

    # Playing

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 10,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Play, and learn from each segment as it ends (the paper's section 4.2).

        :param total_timesteps: the steps to take, of all envs together
        :param callback: SB3 callbacks. Episodes of our envs stay compiled if each is an `EpisodeCallback`
        :param log_interval: log after this many episodes, or never if None
        :param tb_log_name: the run's name in TensorBoard; by default the algorithm's
        :param reset_num_timesteps: whether to reset the envs and count from 0, or go on from the last call
        :param progress_bar: whether to show one
        :return: the agent
        """
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name or self.algorithm_name, progress_bar
        )
        env = cast(VecEnv, self.env)
        player = self._start_playing(env, callback)
        callback.on_training_start(locals(), globals())

        segment_ended = True
        with _thread_pools().limit(limits=1, user_api="blas"):  # the products are too small to share out
            while self.num_timesteps < total_timesteps:
                if segment_ended:
                    callback.on_rollout_start()
                if self.env is not env:
                    raise ValueError("the env cannot change during learn(): call set_env() between two calls")
                player.follow(self.policy, self.noise)  # an update or a callback may have changed them

                if player.can_skip_ahead:  # nothing needs to see the steps on which no segment ends
                    self.num_timesteps += player.skip_ahead(total_timesteps - self.num_timesteps)
                actions = player.choose_actions()
                new_obs, rewards, dones, infos = env.step(actions)
                self.num_timesteps += self.n_envs
                self._last_obs = new_obs  # type: ignore[assignment]
                segment_ended = player.record(new_obs, rewards, dones)
                if self._warm_up and self._sees_through_wrappers:
                    self._warm_up.add_pairs(player.observations, bare_observations(env))

                if segment_ended:
                    for index, segment in player.ended_segments(infos):
                        self._finish_segment(segment)
                        self._start_segment(player, index)
                    self._count_episodes(infos, player.dones, log_interval)

                callback.update_locals(locals())
                if not callback.on_step():
                    break
                if segment_ended or self.num_timesteps >= total_timesteps:
                    callback.on_rollout_end()

            for index, segment in player.unfinished_segments():
                self._finish_segment(segment)
                self._start_segment(player, index)

        if self._warm_up:
            warnings.warn(
                f"nothing is learned yet: the first {self.warmup_steps} steps find the input ranges",
                stacklevel=2,
            )
        callback.on_training_end()
        return self

    def _prepare_to_learn(self) -> None:
        super()._prepare_to_learn()
        env = cast(VecEnv, self.env)
        found = (env.num_envs, env.observation_space.shape, env.action_space.shape)
        expected = (self.n_envs, self.policy.observation_space.shape, self.policy.action_space.shape)
        if found != expected:
            raise ValueError(
                f"the number of envs and the shapes of their observations and actions are {found}, "
                f"but the agent was built for {expected}"
            )
        self.policy.check_sizes()

    def _start_playing(self, env: VecEnv, callback: BaseCallback) -> Player:
        self._starting_value = float(np.abs(self.policy.critic.weights).max())
        if self.update == "paper":
            self.policy.noise = self.noise

        fast_forward = FastForward.of(env)  # only for a bare env, whose published ranges are sure to hold
        self._sees_through_wrappers = fast_forward is None and shows_bare_observations(env)
        ranges_hold = self.input_ranges is not None and not self._sees_through_wrappers
        if self._warm_up and (ranges_hold or self.policy.is_trained):
            self._use_inputs(self.policy.inputs)

        # Ranges that the user gave are those of the observations as they come, normalised or not.
        normalisers = Normalisers(env, observations=self._own_ranges, rewards=self.update != "paper")
        if needs_every_step(callback):
            fast_forward = None
        player = Player(
            self.policy, self.noise, self._last_obs, self._segment_steps(), normalisers, fast_forward
        )
        for index in range(self.n_envs):
            self._start_segment(player, index)
        return player

    def _segment_steps(self) -> int:
        """Many envs finish few episodes each, so they learn within their episodes."""
        if self.n_steps is not None:
            return self.n_steps
        if self.update == "paper":
            return SEGMENT_STEPS
        return min(max(ROUND_STEPS // self.n_envs, SHORTEST_SEGMENT), SEGMENT_STEPS)

    def _start_segment(self, player: Player, index: int) -> None:
        player.rollout.restart(index, self._rng, self.policy.noise, self.noise_correlation)

    def _finish_segment(self, segment: Segment) -> None:
        """Learn from the segment, or add it to the warm-up while the ranges are unknown."""
        env = cast(VecEnv, self.env)
        if not np.isfinite(segment.rewards).all():
            raise ValueError("the env gave a NaN or infinite reward")
        check_observation(segment.observations)

        if self._warm_up:
            # A callback may have given us trained weights, which come with their ranges.
            known = self.policy.inputs if self.policy.is_trained else self._warm_up.unchanged_inputs(env)
            if known is not None:
                self._use_inputs(known)
        if self._warm_up:
            self._warm_up.add_segment(segment.observations)
            if self._warm_up.steps >= self.warmup_steps:
                self._use_inputs(self._warm_up.found_inputs(env, self.policy.needs_every_input))
            return

        scaled = self.policy.scale_rows(segment.observations)
        self._note_rewards(segment.rewards)
        if self.update == "normalised":
            self._level_critic(segment)
        self._learn_from(segment, scaled)
        self._n_updates += 1
        self._steps_learned += len(segment.rewards)

    def _use_inputs(self, inputs: Inputs) -> None:
        """End the warm-up."""
        self.policy.use_inputs(inputs)
        # These two are fixed settings, so a plain assignment would be refused.
        vars(self).update(input_ranges=inputs.ranges, periodic=inputs.periodic)
        self._warm_up = None

    # What the rewards tell: how much to explore, and where the critic should start

    def _note_rewards(self, rewards: np.ndarray) -> None:
        lowest, highest = self._reward_range
        self._reward_range = [min(lowest, float(rewards.min())), max(highest, float(rewards.max()))]
        weight = updates.forgetting(self.n_envs) if self._n_updates else 1.0
        self._recent_reward += weight * (float(rewards.mean()) - self._recent_reward)
        self._set_noise()

    def _set_noise(self) -> None:
        if self.update == "paper":
            self.policy.noise = self.noise
        else:
            self.policy.noise = self.noise * updates.noise_share(self._recent_reward, *self._reward_range)

    def _level_critic(self, segment: Segment) -> None:
        """Start again from the value of the best reward, if the rewards turn out to lie far from 0.

        That makes an offset harmless. Where episodes terminate, it is part of the task and is left alone.
        """
        if not self._n_updates:
            self._may_be_offset = not self.policy.critic.weights.any()
        if segment.terminated:
            self._may_be_offset = False
        if self._may_be_offset and self._steps_learned >= OFFSET_STEPS:
            self._may_be_offset = False
            lowest, highest = self._reward_range
            if updates.are_offset(lowest, highest):
                self._start_from(highest)

    def _start_from(self, reward: float) -> None:
        """Reset to an actor that knows nothing, and a critic that expects `reward` for ever."""
        value = reward / (1 - self.gamma) if self.gamma < 1 else 0.0
        self.policy.actor.reset(0.0)
        self.policy.critic.reset(value)

    # Learning

    def _learn_from(self, segment: Segment, scaled: np.ndarray) -> None:
        """Learn from one segment. `scaled` are its observations, with each range at [-1, 1]."""
        actor = self.policy.actor
        critic = self.policy.critic
        actor.grow(scaled)
        critic.grow(scaled)
        critic_basis = critic.basis(scaled)
        # They differ only if incremental units of another agent were assigned.
        same_units = actor.basis.centres.tobytes() == critic.basis.centres.tobytes()
        actor_basis = critic_basis if same_units else actor.basis(scaled)
        self._update_networks(segment, critic_basis, actor_basis)

    def _update_networks(
        self, segment: Segment, critic_basis: Activations, actor_basis: Activations, train_critic: bool = True
    ) -> None:
        """Steps 10 to 12 of section 4.2. Each basis has a row for each of the segment's observations."""
        critic = self.policy.critic
        values = critic_basis.output(critic.weights[0])
        errors = updates.td_errors(segment.rewards, values, self.gamma, segment.terminated)

        # No action was taken at the last observation.
        steps = len(errors)
        same_units = critic_basis is actor_basis
        critic_basis = critic_basis.first(steps)
        actor_basis = critic_basis if same_units else actor_basis.first(steps)

        rate = self._actor_rate()
        critic_weights = self._new_critic_weights(critic_basis, errors) if train_critic else critic.weights
        actor_weights = self._new_actor_weights(actor_basis, errors, segment.noise, rate)
        self._accept(critic_weights, actor_weights)

        self.logger.record("train/learning_rate", rate)
        self.logger.record("train/td_error", float(np.sqrt(errors @ errors / steps)))
        self.logger.record("train/noise", self.policy.noise)
        self.logger.record("train/units", self.policy.actor.n_units)

    def _new_critic_weights(self, basis: Activations, errors: np.ndarray) -> np.ndarray:
        traced_errors = updates.traced(errors, self.trace_decay)
        change = updates.critic_change(basis, traced_errors, self.critic_learning_rate)
        if self.update == "normalised":
            change *= updates.critic_step_sizes(basis.visits)
        return self.policy.critic.weights + change

    def _new_actor_weights(
        self, basis: Activations, errors: np.ndarray, noise: np.ndarray, rate: float
    ) -> np.ndarray:
        actor = self.policy.actor
        if self.update == "paper":
            return actor.weights + updates.actor_change(basis, errors, noise, rate)

        advantages = updates.traced(errors, updates.ADVANTAGE_DECAY)
        actor.statistics = updates.advantage_statistics(actor.statistics, basis, advantages, self.n_envs)
        actor.round_visits = updates.round_visits(actor.round_visits, basis.visits, self.n_envs)
        change = updates.actor_change(basis, advantages, noise / self.policy.noise, rate)
        change *= updates.actor_step_sizes(actor.statistics, actor.round_visits)
        return np.clip(actor.weights + change, -updates.WEIGHT_LIMIT, updates.WEIGHT_LIMIT)

    def _settling(self) -> float:
        """The share of the learning rate that is left by now."""
        if self.settling_steps is None:
            return 1.0
        return 1 / (1 + self._steps_learned / self.settling_steps)

    def _actor_rate(self) -> float:
        rate = self.lr_schedule(self._current_progress_remaining) * self._settling()
        if self.update == "paper":
            return rate
        return rate / self.n_envs**updates.ENVS_POWER

    def _accept(self, critic_weights: np.ndarray, actor_weights: np.ndarray) -> None:
        """Take the new weights, unless they show that learning has blown up."""
        lowest, highest = self._reward_range
        largest_return = max(abs(lowest), abs(highest), 1e-30) / max(1 - self.gamma, 1e-6)
        largest_sane_value = min(1e6 * max(largest_return, self._starting_value), 1e100)
        if not np.abs(critic_weights).max() <= largest_sane_value:  # NaN fails this too
            raise DivergenceError(f"the critic diverged; {self._cure_for_the_critic()}")
        if not np.isfinite(actor_weights).all():
            raise DivergenceError(f"the actor diverged; lower learning_rate ({self.learning_rate})")
        self.policy.critic.weights = critic_weights
        self.policy.actor.weights = actor_weights

    def _cure_for_the_critic(self) -> str:
        return f"lower critic_learning_rate ({self.critic_learning_rate})"
