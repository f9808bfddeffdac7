"""The actor-critic of paper 1 (section 2.6, with the episode-end updates of section 4.2)."""

import functools
import math
import warnings
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv
from threadpoolctl import ThreadpoolController

from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.callbacks import needs_every_step
from agents.ngnet import updates
from agents.ngnet.basis import Activations
from agents.ngnet.fast_forward import FastForward
from agents.ngnet.network import Grid
from agents.ngnet.normalisers import Normalisers
from agents.ngnet.policy import NGnetPolicy
from agents.ngnet.ranges import Inputs, check_periods, checked_ranges, published
from agents.ngnet.rollout import Rollout, Segment, explore, record
from agents.ngnet.warm_up import WarmUp, own_observations, shows_own_observations
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive

MAX_STEPS = 1_000_000
SEGMENT_STEPS, SHORTEST_SEGMENT = 1000, 32  # the bounds of the default `n_steps`
ROUND_STEPS = 8000  # between those, all envs together take this many steps on one policy
OFFSET_STEPS = 10_000  # enough to see where the rewards lie

_thread_pools = functools.cache(ThreadpoolController)  # finding them takes longer than a short `learn`


class NGnetActorCritic(Algorithm):
    """An actor-critic on normalised Gaussian networks, for any `Box` observations and actions.

    :param learning_rate: the actor's, beta; a number or a schedule
    :param critic_learning_rate: alpha
    :param trace_decay: lambda, by which the critic's trace decays in a step
    :param noise: sigma, the exploration noise's size before the sigmoid
    :param noise_correlation: between one step's noise and the next
    :param update: "normalised", or "paper" for equations 12 and 15 as they stand (which need far lower rates)
    :param grid: "auto", the units on each axis, or "incremental" to place them from the data
    :param width: of a unit, in spacings
    :param spacing: the least distance between incremental units, with each input's range at [-1, 1]
    :param max_units: the most incremental units
    :param input_ranges: (low, high) for each input; by default the env's own, else found in a warm-up
    :param periodic: for each input, whether its range wraps around
    :param settling_steps: the actor's rate is a half after this many steps, a third after twice as many, ...
    :param warmup_steps: random steps for finding the ranges
    :param n_steps: a longer episode is learned from in parts; by default 1,000, and less with many envs
    :param device: accepted as in SB3; these networks always run on the CPU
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
        input_ranges: Any = None,
        periodic: Any = None,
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
        self.critic_learning_rate, self.gamma, self.trace_decay = critic_learning_rate, gamma, trace_decay
        self.noise, self.noise_correlation, self.update = noise, noise_correlation, update
        self.grid, self.width, self.spacing, self.max_units = grid, width, spacing, max_units
        self.input_ranges, self.periodic = input_ranges, periodic
        self.warmup_steps, self.n_steps = warmup_steps, n_steps
        self.settling_steps, self._steps_learned = settling_steps, 0
        self._warm_up: WarmUp | None = None  # until the ranges are certain
        self._own_ranges = False  # whether we found them; a user's are those of the observations as they come
        self._may_be_offset = False  # whether the critic started at 0, and no episode has terminated
        self._reward_range, self._recent_reward = [np.inf, -np.inf], 0.0
        if _init_setup_model:
            self._setup_model()

    def _check_settings(self) -> None:
        for name in ("observation_space", "action_space"):
            if not isinstance(space := getattr(self, name, None), spaces.Box):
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
        size = spaces.flatdim(self.observation_space)
        if self.input_ranges is None and self._warm_up is None:
            self._warm_up, self._own_ranges = WarmUp(self.periodic), True
        if not self.num_timesteps:  # a trained model keeps the inputs that it was trained with
            if self.input_ranges is None:
                self.input_ranges = published(self.env, "observation_ranges")
            if self.periodic is None:
                self.periodic = published(self.env, "observation_periodic")
                check_periods(self.env, self.input_ranges)
        if self.periodic is None:
            self.periodic = [False] * size
        if self.input_ranges is None and np.any(self.periodic):
            raise ValueError("periodic inputs need input_ranges, since the range is the period")
        settings = self._policy_settings() | self.policy_kwargs
        self.policy = self.policy_class(self.observation_space, self.action_space, **settings)  # type: ignore[assignment]
        self._seed_policy()
        if self.input_ranges is not None:
            self.policy.ranges = checked_ranges(self.input_ranges, size)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if hasattr(self, "policy"):
            self._seed_policy()

    def _seed_policy(self) -> None:
        self.policy.rng = self._rng.spawn(1)[0] if self._seeded else None

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 10,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        if (env := self.env) is None:
            raise ValueError("the model has no env: pass one to load() or set_env()")
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name or self.algorithm_name, progress_bar
        )
        n_envs, policy, capacity = self.n_envs, self.policy, self._segment_steps()
        self._starting_value = float(np.abs(policy.critic.weights).max())
        if self.update == "paper":
            policy.noise = self.noise
        bare = FastForward.of(env)
        fast_forward = None if needs_every_step(callback) else bare
        checking = not bare and shows_own_observations(env)  # what wrappers do to the observations
        if self._warm_up and (policy.actor.weights.any() or (self.input_ranges is not None and not checking)):
            # `set_parameters` has brought ranges along, or the published ones stand.
            self._use_inputs(Inputs(policy.ranges, policy.periodic, policy.used))
        normalisers = Normalisers(env, policy, observations=self._own_ranges, rewards=self.update != "paper")
        rollout, noise = Rollout.empty(n_envs, capacity, policy.n_inputs, policy.n_actions), self.noise
        for index in range(n_envs):
            rollout.restart(index, self._rng, policy.noise, self.noise_correlation)
        actor, action_shape = policy.compiled_actor(), (n_envs, *policy.action_space.shape)
        new_obs: Any = self._last_obs
        latest, rollout_over = normalisers.undo_observations(new_obs), True
        callback.on_training_start(locals(), globals())
        with _thread_pools().limit(limits=1, user_api="blas"):  # the products are too small to share out
            while self.num_timesteps < total_timesteps:
                if rollout_over:
                    callback.on_rollout_start()
                if actor.weights is not policy.actor.weights:  # after an update, or a callback's change
                    actor = policy.compiled_actor()
                if noise != self.noise:  # a callback has changed it, and the noise is drawn ahead
                    rollout.noise[:] *= self.noise / noise
                    noise = self.noise
                observations = latest
                if fast_forward:
                    spare = int(total_timesteps - self.num_timesteps - 1) // n_envs
                    self.num_timesteps += n_envs * fast_forward.advance(actor, rollout, observations, spare)
                actions = np.empty((n_envs, policy.n_actions), np.float32)
                explore(actor, rollout, observations, actions)
                new_obs, rewards, dones, infos = env.step(actions.reshape(action_shape))
                self._last_obs, latest = new_obs, normalisers.undo_observations(new_obs)
                self.num_timesteps += n_envs
                if checking and self._warm_up:
                    self._warm_up.add_pairs(latest, own_observations(env))
                rollout_over = record(
                    rollout.rewards, rollout.lengths, normalisers.undo_rewards(rewards), dones
                )
                if rollout_over:
                    for index in np.flatnonzero(dones | (rollout.lengths == capacity)).tolist():
                        last, terminated = latest[index], False
                        if dones[index]:
                            last = normalisers.undo_last_observation(
                                infos[index]["terminal_observation"], index
                            )
                            terminated = not infos[index].get("TimeLimit.truncated", False)
                        self._finish_segment(rollout, index, last, terminated)
                    self._count_episodes(infos, dones, log_interval)
                callback.update_locals(locals())
                if not callback.on_step():
                    break
                if rollout_over or self.num_timesteps >= total_timesteps:
                    callback.on_rollout_end()
            for index in np.flatnonzero(rollout.lengths).tolist():
                self._finish_segment(rollout, index, latest[index], terminated=False)
        if self._warm_up:
            warnings.warn(
                f"nothing is learned yet: the first {self.warmup_steps} steps find the input ranges",
                stacklevel=2,
            )
        callback.on_training_end()
        return self

    def _segment_steps(self) -> int:
        """Many envs finish few episodes each, so they learn within them."""
        if self.n_steps is not None or self.update == "paper":
            return self.n_steps or SEGMENT_STEPS
        return min(max(ROUND_STEPS // self.n_envs, SHORTEST_SEGMENT), SEGMENT_STEPS)

    def _finish_segment(self, rollout: Rollout, index: int, last: np.ndarray, terminated: bool) -> None:
        env, segment = cast(VecEnv, self.env), rollout.segment(index, last, terminated)
        if not np.isfinite(segment.rewards).all():
            raise ValueError("the env gave a NaN or infinite reward")
        scaled = self.policy.scale_rows(segment.observations)
        if self._warm_up and (published_inputs := self._warm_up.unchanged_inputs(env)):
            self._use_inputs(published_inputs)
            scaled = self.policy.scale_rows(segment.observations)
        if self._warm_up:
            self._warm_up.add_segment(segment.observations)
            if self._warm_up.steps >= self.warmup_steps:
                self._use_inputs(self._warm_up.found_inputs(env, self.policy.needs_every_input))
        else:
            self._note_rewards(segment.rewards)
            if self.update == "normalised":
                self._level_critic(segment)
            self._learn_from(segment, scaled)
            self._n_updates += 1
            self._steps_learned += len(segment.rewards)
        rollout.restart(index, self._rng, self.policy.noise, self.noise_correlation)

    def _use_inputs(self, inputs: Inputs) -> None:
        """End the warm-up."""
        self.policy.use_inputs(inputs)
        vars(self).update(input_ranges=inputs.ranges, periodic=inputs.periodic)  # fixed, for anyone else
        self._warm_up = None

    def _settling(self) -> float:
        return 1 / (1 + self._steps_learned / self.settling_steps) if self.settling_steps else 1.0

    def _actor_rate(self) -> float:
        """Envs that played the same policy all ask for the same step, and together would overshoot."""
        rate = self.lr_schedule(self._current_progress_remaining) * self._settling()
        crowd = max(self.n_envs * min(self._segment_steps() / SEGMENT_STEPS, 1), 1)
        return rate if self.update == "paper" else rate / math.sqrt(crowd)

    def _note_rewards(self, rewards: np.ndarray) -> None:
        self._reward_range = [
            min(self._reward_range[0], float(rewards.min())),
            max(self._reward_range[1], float(rewards.max())),
        ]
        self._recent_reward += (0.1 if self._n_updates else 1.0) * (
            float(rewards.mean()) - self._recent_reward
        )
        self._set_noise()

    def _set_noise(self) -> None:
        share = (
            1.0 if self.update == "paper" else updates.noise_share(self._recent_reward, *self._reward_range)
        )
        self.policy.noise = self.noise * share

    def _level_critic(self, segment: Segment) -> None:
        """Start again from the value of the best reward, if the rewards turn out to lie far from 0.

        That makes an offset harmless. Where episodes terminate, it is part of the task and is left alone.
        """
        if not self._n_updates:
            self._may_be_offset = not self.policy.critic.weights.any()
        self._may_be_offset &= not segment.terminated
        if self._may_be_offset and self._steps_learned >= OFFSET_STEPS:
            self._may_be_offset = False
            if updates.are_offset(*self._reward_range):
                self._start_from(self._reward_range[1])

    def _start_from(self, reward: float) -> None:
        """An actor that knows nothing, and a critic that expects `reward` for ever."""
        actor, critic = self.policy.actor, self.policy.critic
        actor.weights, actor.statistics = np.zeros_like(actor.weights), np.zeros_like(actor.statistics)
        critic.weights = np.full_like(critic.weights, reward / (1 - self.gamma) if self.gamma < 1 else 0.0)

    def _learn_from(self, segment: Segment, scaled: np.ndarray) -> None:
        self.policy.actor.grow(scaled)
        self.policy.critic.grow(scaled)
        basis = self.policy.critic.basis(scaled)  # the two networks have the same units
        self._update_networks(segment, basis, basis)

    def _update_networks(
        self, segment: Segment, critic_basis: Activations, actor_basis: Activations, train_critic: bool = True
    ) -> None:
        """Steps 10 to 12 of section 4.2."""
        actor, critic, steps = self.policy.actor, self.policy.critic, len(segment.rewards)
        values = critic_basis.output(critic.weights[0])
        errors = updates.td_errors(segment.rewards, values, self.gamma, segment.terminated)
        shared = critic_basis is actor_basis
        critic_basis, actor_basis = critic_basis.first(steps), actor_basis.first(steps)
        rate = self._actor_rate()
        critic_change, critic_visits = np.zeros(critic.basis.shape), None
        if train_critic:
            traced_errors = updates.traced(errors, self.trace_decay)
            critic_change = updates.critic_change(critic_basis, traced_errors, self.critic_learning_rate)
            if self.update == "normalised":
                critic_visits = critic_basis.credit(np.ones(steps))
                critic_change *= updates.critic_step_sizes(critic_visits)
        if self.update == "paper":
            actor_weights = actor.weights + updates.actor_change(actor_basis, errors, segment.noise, rate)
        else:
            visits = (
                critic_visits if shared and critic_visits is not None else actor_basis.credit(np.ones(steps))
            )
            advantages = updates.traced(errors, updates.ADVANTAGE_DECAY)
            change = updates.actor_change(actor_basis, advantages, segment.noise / self.policy.noise, rate)
            change *= updates.actor_step_sizes(actor_basis, visits, advantages, actor.statistics)
            actor_weights = np.clip(actor.weights + change, -updates.WEIGHT_LIMIT, updates.WEIGHT_LIMIT)
        self._accept(critic.weights + critic_change, actor_weights)
        self.logger.record("train/learning_rate", rate)
        self.logger.record("train/td_error", float(np.sqrt(errors @ errors / steps)))
        self.logger.record("train/noise", self.policy.noise)
        self.logger.record("train/units", actor.n_units)

    def _cure_for_the_critic(self) -> str:
        return f"lower critic_learning_rate ({self.critic_learning_rate})"

    def _accept(self, critic_weights: np.ndarray, actor_weights: np.ndarray) -> None:
        """Take the new weights, unless they show that learning has blown up."""
        largest_return = max(*map(abs, self._reward_range), 1e-30) / max(1 - self.gamma, 1e-6)
        if not np.abs(critic_weights).max() <= min(1e6 * max(largest_return, self._starting_value), 1e100):
            raise DivergenceError(f"the critic diverged; {self._cure_for_the_critic()}")
        if not np.isfinite(actor_weights).all():
            raise DivergenceError(f"the actor diverged; lower learning_rate ({self.learning_rate})")
        self.policy.critic.weights, self.policy.actor.weights = critic_weights, actor_weights
