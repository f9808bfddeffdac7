"""The actor-critic of paper 1 (section 2.6, with the episode-end updates of section 4.2)."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from threadpoolctl import threadpool_limits

from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.callbacks import needs_every_step
from agents.ngnet import updates
from agents.ngnet.basis import Activations
from agents.ngnet.fast_forward import FastForward
from agents.ngnet.network import Grid
from agents.ngnet.policy import NGnetPolicy
from agents.ngnet.ranges import check_periods, checked_ranges, estimate_ranges, published
from agents.ngnet.rollout import Rollout, Segment, explore, record
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive

MAX_STEPS = 1_000_000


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
    :param n_steps: an episode longer than this is learned from in parts
    :param device: accepted as in SB3; these networks always run on the CPU
    """

    algorithm_name = "NGnetActorCritic"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"NGnetPolicy": NGnetPolicy}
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
        n_steps: int = 1000,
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
        self._warmup_observations: list[np.ndarray] = []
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
        check_count("n_steps", self.n_steps, high=MAX_STEPS)

    def _policy_settings(self) -> dict[str, Any]:
        names = ("periodic", "noise", "grid", "width", "spacing", "max_units")
        return {name: getattr(self, name) for name in names}

    def _setup_model(self) -> None:
        self._check_settings()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        size = spaces.flatdim(self.observation_space)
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
        self.policy.rng = self._rng.spawn(1)[0]
        if self.input_ranges is not None:
            self.policy.ranges = checked_ranges(self.input_ranges, size)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if hasattr(self, "policy"):
            self.policy.rng = self._rng.spawn(1)[0]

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
        self._check_settings()  # they may have been assigned to since
        n_envs, policy, capacity = self.n_envs, self.policy, self.n_steps
        self._starting_value = float(np.abs(policy.critic.weights).max())
        if self.update == "paper":
            policy.noise = self.noise
        if self.input_ranges is None and policy.actor.weights.any():  # `set_parameters` brought ranges along
            self.input_ranges = policy.ranges
        fast_forward = None if needs_every_step(callback) else FastForward.of(env)
        rollout = Rollout.empty(n_envs, capacity, policy.n_inputs, policy.n_actions)
        for index in range(n_envs):
            rollout.restart(index, self._rng, policy.noise, self.noise_correlation)
        actor, action_shape = policy.compiled_actor(), (n_envs, *policy.action_space.shape)
        new_obs: Any = self._last_obs
        callback.on_training_start(locals(), globals())
        callback.on_rollout_start()
        with threadpool_limits(1, "blas"):  # the products are too small to share out
            while self.num_timesteps < total_timesteps:
                if actor.weights is not policy.actor.weights:  # after an update, or a callback's change
                    actor = policy.compiled_actor()
                observations = np.array(new_obs, np.float32).reshape(n_envs, policy.n_inputs)
                if fast_forward:
                    spare = int(total_timesteps - self.num_timesteps - 1) // n_envs
                    self.num_timesteps += n_envs * fast_forward.advance(actor, rollout, observations, spare)
                actions = np.empty((n_envs, policy.n_actions), np.float32)
                explore(actor, rollout, observations, actions)
                new_obs, rewards, dones, infos = env.step(actions.reshape(action_shape))
                self._last_obs = new_obs
                self.num_timesteps += n_envs
                if record(rollout.rewards, rollout.lengths, rewards.astype(np.float64), dones):
                    callback.on_rollout_end()
                    for index in np.flatnonzero(dones | (rollout.lengths == capacity)).tolist():
                        self._finish_segment(rollout, index, infos[index] if dones[index] else None)
                    self._count_episodes(infos, dones, log_interval)
                    callback.on_rollout_start()
                callback.update_locals(locals())
                if not callback.on_step():
                    break
            callback.on_rollout_end()
            for index in np.flatnonzero(rollout.lengths).tolist():
                self._finish_segment(rollout, index, None)
        if self.input_ranges is None:
            warnings.warn(
                f"nothing is learned yet: the first {self.warmup_steps} steps find the input ranges",
                stacklevel=2,
            )
        callback.on_training_end()
        return self

    def _finish_segment(self, rollout: Rollout, env: int, final_info: dict[str, Any] | None) -> None:
        if final_info is None:
            segment = rollout.segment(env, self._last_obs[env], False)  # type: ignore[index]
        else:
            terminated = not final_info.get("TimeLimit.truncated", False)
            segment = rollout.segment(env, final_info["terminal_observation"], terminated)
        if not np.isfinite(segment.rewards).all():
            raise ValueError("the env gave a NaN or infinite reward")
        scaled = self.policy.scale(segment.observations.reshape(-1, *self.observation_space.shape))
        if self.input_ranges is None:
            self._warm_up(segment.observations)
        else:
            self._note_rewards(segment.rewards)
            self._learn_from(segment, scaled)
            self._n_updates += 1
            self._steps_learned += len(segment.rewards)
        rollout.restart(env, self._rng, self.policy.noise, self.noise_correlation)

    def _warm_up(self, observations: np.ndarray) -> None:
        self._warmup_observations.append(observations[1:].copy())
        if sum(map(len, self._warmup_observations)) >= self.warmup_steps:
            seen, self._warmup_observations = np.concatenate(self._warmup_observations), []
            self.input_ranges = self.policy.ranges = estimate_ranges(seen, self.observation_space)

    def _settling(self) -> float:
        return 1 / (1 + self._steps_learned / self.settling_steps) if self.settling_steps else 1.0

    def _note_rewards(self, rewards: np.ndarray) -> None:
        low, high = self._reward_range = [
            min(self._reward_range[0], float(rewards.min())),
            max(self._reward_range[1], float(rewards.max())),
        ]
        self._recent_reward += (0.1 if self._n_updates else 1.0) * (
            float(rewards.mean()) - self._recent_reward
        )
        if self.update == "normalised":
            self.policy.noise = self.noise * updates.noise_share(self._recent_reward, low, high)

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
        rate = self.lr_schedule(self._current_progress_remaining) * self._settling()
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
