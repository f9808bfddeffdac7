"""FastPPO: SB3's PPO, with its two loops rewritten to keep up with a native batch."""

import copy
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule, explained_variance, obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.stepping import step_function
from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.callbacks import needs_every_step
from agents.common.threads import torch_on_one_thread
from agents.ppo.actions import BoxActions
from agents.ppo.extractors import ArrayFeatures
from agents.ppo.learner import Learner, allowed_threads
from agents.ppo.objective import STATISTICS, Loss
from agents.ppo.policy import FastPolicy
from agents.ppo.products import HAS_BFLOAT16
from agents.ppo.rollout import Rollout, as_batch, joined, rollout_class
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive

TRACKED_OBSERVATIONS = 4096  # of each rollout, for the mean and variance of the features
PESSIMISM = 3.0  # where the rewards are costs, the critic starts at this many times the first policy's value


class FallsInEachCall(LinearSchedule):
    """Runs over the agent's budget while there is one, and otherwise over each call of `learn` by itself."""


FALLING_RATE = FallsInEachCall(3e-3, 3e-5, 1.0)
_SIZES = ("n_steps", "batch_size", "n_epochs")


class Moments(th.nn.Module):
    """The optimiser's memory, as a module so that SB3 saves it."""

    values: th.Tensor
    steps: th.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("values", th.zeros(2, size))
        self.register_buffer("steps", th.tensor(0))


class FastPPO(Algorithm, PPO):
    """PPO (Schulman et al., 2017) with compiled loops and the Muon optimiser, for any env that SB3's takes.

    The settings have the names and meanings of SB3's PPO. It normalises the features and the returns by
    itself, so it needs no `VecNormalize`. Of `n_steps`, `batch_size` and `n_epochs`, those that are left at
    None are chosen anew for another number of envs.

    :param policy: `"MlpPolicy"` or `"MultiInputPolicy"`, which both name `FastPolicy`; or a subclass of that
    :param env: an env, a `VecEnv` or a registered id. None gives a model that cannot learn yet
    :param learning_rate: a number, or a function of the share of the training that remains. The default falls
        linearly from 3e-3 to 3e-5, over a recipe's budget or else in each call of `learn`. Scores swing
        until it has fallen
    :param n_steps: steps of each env in a rollout. None is 1,024 divided by the envs, and at least 32. The
        last rollout of a recipe's budget is shortened to end with it
    :param batch_size: samples in a minibatch. None is a sixteenth of a rollout, and at least 256
    :param n_epochs: passes over each rollout. None is 32,768 divided by the rollout's size, from 1 to 8
    :param gamma: the discount of rewards, for each step
    :param gae_lambda: the lambda of the advantage estimate: at 0 it trusts the critic, and at 1 the rewards
    :param clip_range: how far the ratio of an action's new and old probability may get from 1 before the
        sample stops counting; a number, or a function as for `learning_rate`
    :param clip_range_vf: the same for the change of a value, in the units of the rewards. None is no limit
    :param normalize_advantage: whether each minibatch's advantages get a mean of 0 and a deviation of 1
    :param ent_coef: the weight of the entropy in the loss
    :param vf_coef: the weight of the critic's loss. That is in units of the returns' running deviation, so
        neither this nor `train/value_loss` depends on the size of the rewards
    :param max_grad_norm: a longer gradient is shortened to this
    :param use_sde: only False: there is no state-dependent exploration
    :param sde_sample_freq: only -1, for the same reason
    :param rollout_buffer_class: only None. A callback may change the advantages, returns, values and
        log-probabilities in `rollout_buffer`, but its observations and actions are read-only
    :param rollout_buffer_kwargs: only None
    :param target_kl: an update stops once a minibatch's KL divergence is over 1.5 times this. None never does
    :param stats_window_size: how many of the latest episodes the logged means cover
    :param tensorboard_log: the folder for TensorBoard's logs, or None
    :param policy_kwargs: keyword arguments of `FastPolicy`, such as `net_arch`
    :param verbose: 0 prints nothing, and 1 prints the log after each rollout
    :param seed: for the first weights, the actions, the minibatches and the env. It gives the same bits with
        any number of threads; learning uses up to eight of those that `torch.set_num_threads` allows
    :param device: `"auto"` or `"cpu"`, which are the same
    :param optimizer: `"muon"` is Muon for the hidden layers' weights and Adam for the rest; `"adam"` is Adam
        for all
    :param precision: of the matrix products in learning: `"float32"`, `"bfloat16"`, or `"auto"` for bfloat16
        on a CPU with AVX512-BF16. Weights, sums and `predict` are always float32
    :param _init_setup_model: whether to build the policy now. `load` passes False
    """

    algorithm_name = "FastPPO"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": FastPolicy,
        "MultiInputPolicy": FastPolicy,
    }
    policy: FastPolicy  # type: ignore[assignment]
    rollout_buffer: Rollout
    fixed_settings = (
        *Algorithm.fixed_settings,
        "use_sde",
        "sde_sample_freq",
        "rollout_buffer_class",
        "rollout_buffer_kwargs",
    )
    dump_logs = PPO.dump_logs  # by rollout, where our other algorithms go by episode

    def __init__(
        self,
        policy: str | type[FastPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = FALLING_RATE,
        n_steps: int | None = None,
        batch_size: int | None = None,
        n_epochs: int | None = None,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: float | Schedule = 0.2,
        clip_range_vf: float | Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.003,
        vf_coef: float = 2.0,
        max_grad_norm: float = 0.5,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        rollout_buffer_class: None = None,
        rollout_buffer_kwargs: None = None,
        target_kl: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        optimizer: str = "muon",
        precision: str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        check_choice("device", str(device), ("auto", "cpu"))
        check_choice("sde_sample_freq", sde_sample_freq, [-1])
        check_choice("rollout_buffer_class", rollout_buffer_class, [None])
        check_choice("rollout_buffer_kwargs", rollout_buffer_kwargs or None, [None])
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,  # type: ignore[arg-type]
            learning_rate,
            gamma=gamma,
            gae_lambda=gae_lambda,
            clip_range=clip_range,
            clip_range_vf=clip_range_vf,
            normalize_advantage=normalize_advantage,
            ent_coef=ent_coef,
            vf_coef=vf_coef,
            max_grad_norm=max_grad_norm,
            use_sde=use_sde,
            target_kl=target_kl,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device="cpu",
            _init_setup_model=False,
        )
        self.n_steps = n_steps  # type: ignore[assignment]
        self.batch_size = batch_size  # type: ignore[assignment]
        self.n_epochs = n_epochs  # type: ignore[assignment]
        self._open_sizes = [name for name in _SIZES if getattr(self, name) is None]
        self.optimizer = optimizer
        self.precision = precision
        if _init_setup_model:
            self._setup_model()
            self._uses_bfloat16()

    # Settings

    def _setup_model(self) -> None:
        self._choose_sizes()
        self._check_settings()
        self.rollout_buffer_class = rollout_class(self.observation_space)
        with torch_on_one_thread():  # or the first weights would depend on the number of threads
            super()._setup_model()
        self._start_learner(self.policy)

    def _start_learner(self, policy: FastPolicy) -> None:
        self._learner = Learner(policy, bfloat16=False)
        self._samples = self._learner.blank_samples(0)
        self.moments = Moments(len(self._learner.network.parameters))

    def _choose_sizes(self) -> None:
        """Those left open suit the number of envs: few samples are used many times, and many once."""
        sizes = vars(self)  # past `__setattr__`, which would take them for the user's
        if "n_steps" in self._open_sizes:
            sizes["n_steps"] = max(32, 1024 // self.n_envs)
        check_count("n_steps", self.n_steps)
        samples = self.n_steps * self.n_envs
        if "batch_size" in self._open_sizes:
            minibatches = max(1, min(16, samples // 256))
            sizes["batch_size"] = math.ceil(samples / minibatches)
        if "n_epochs" in self._open_sizes:
            sizes["n_epochs"] = max(1, min(8, 32_768 // samples))

    def _check_settings(self) -> None:
        if not issubclass(self.policy_class, FastPolicy):
            raise TypeError(f'policy must be "MlpPolicy" or FastPolicy, got {self.policy_class.__name__}')
        check_choice("optimizer", self.optimizer, ("muon", "adam"))
        check_choice("precision", self.precision, ("auto", "bfloat16", "float32"))
        for name in _SIZES:
            check_count(name, getattr(self, name))
        for name in ("gamma", "gae_lambda"):
            check_number(name, getattr(self, name), 0, 1)
        check_number("ent_coef", self.ent_coef)
        check_number("vf_coef", self.vf_coef, low=0)
        for name in ("learning_rate", "clip_range"):
            if not callable(getattr(self, name)):
                check_number(name, getattr(self, name), low=0)
        if self.max_grad_norm != math.inf:
            check_positive("max_grad_norm", self.max_grad_norm)
        for name in ("target_kl", "clip_range_vf"):
            value = getattr(self, name)
            if isinstance(value, int | float | str):
                check_positive(name, value)

    def _apply_setting(self, name: str) -> None:
        super()._apply_setting(name)
        if name in ("gamma", "gae_lambda"):
            setattr(self.rollout_buffer, name, getattr(self, name))
        elif name == "precision":
            self._uses_bfloat16()
        elif name in _SIZES:
            self._open_sizes = [size for size in self._open_sizes if size != name]
            self._choose_sizes()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "policy" and value is not vars(self).get("policy", value):
            self._adopt(value)
        super().__setattr__(name, value)

    def _adopt(self, policy: FastPolicy) -> None:
        """Prepare to train and to save another policy, with an optimiser that remembers nothing."""
        kind = self.policy_aliases["MlpPolicy"]
        if not isinstance(policy, kind):
            raise TypeError(f"policy must be a {kind.__name__}, got a {type(policy).__name__}")
        arguments = policy._get_constructor_parameters()
        for name in ("observation_space", "action_space"):
            space = arguments.pop(name)
            if space != getattr(self, name):
                raise ValueError(
                    f"that policy's {name} is {space}, but this agent's is {getattr(self, name)}"
                )
        self._start_learner(policy)
        self.policy_class = type(policy)
        vars(self)["policy_kwargs"] = arguments  # `load` builds the policy from them

    @property
    def lr_schedule(self) -> Schedule:
        """`learning_rate` as a function. To assign one is to assign the other."""
        return FloatSchedule(self.learning_rate)

    @lr_schedule.setter
    def lr_schedule(self, schedule: Schedule) -> None:
        self.learning_rate = schedule

    def _setup_lr_schedule(self) -> None:
        """There is no copy of `learning_rate` to set up."""

    def _uses_bfloat16(self) -> bool:
        if self.precision == "bfloat16" and not HAS_BFLOAT16:
            raise ValueError('precision="bfloat16" needs a CPU with AVX512-BF16; "auto" takes what there is')
        return HAS_BFLOAT16 and self.precision != "float32"

    def _rate(self) -> float:
        """For the update that follows the latest rollout."""
        if not isinstance(self.learning_rate, FallsInEachCall):
            return self.lr_schedule(self._current_progress_remaining)
        start = self._num_timesteps_at_start
        end = self._total_timesteps
        if start < self._schedule_end:  # this call is one piece of the budget
            start = 0
            end = max(end, self._schedule_end)
        steps_before = self.num_timesteps - len(self._samples.values) - start
        return self.lr_schedule(1 - steps_before / max(1, end - start))

    def _loss(self) -> Loss:
        progress = self._current_progress_remaining
        clip_range_vf = math.inf if self.clip_range_vf is None else self.clip_range_vf
        return Loss(
            value_mean=float(self.policy.value_mean),
            value_std=float(self.policy.value_std),
            clip_range=FloatSchedule(self.clip_range)(progress),
            clip_range_vf=FloatSchedule(clip_range_vf)(progress),
            ent_coef=float(self.ent_coef),
            vf_coef=float(self.vf_coef),
            normalize_advantage=bool(self.normalize_advantage),
        )

    # Learning

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "FastPPO",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Collect rollouts and learn from each. Returns the agent.

        :param total_timesteps: steps of all envs together. The last rollout is finished, as in SB3, unless
            it would pass both this and a recipe's budget
        :param callback: any that SB3 takes. An `EpisodeCallback` gets only the steps that end an episode
        :param log_interval: rollouts between two entries of the log
        :param tb_log_name: the name of the run in TensorBoard
        :param reset_num_timesteps: False goes on with the same training: its count of steps, its episodes and
            a recipe's schedules
        :param progress_bar: whether to show one
        """
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def _prepare_to_learn(self) -> None:
        super()._prepare_to_learn()
        normaliser = self.get_vec_normalize_env()
        extractor = self.policy.features_extractor
        needs_raw = isinstance(extractor, ArrayFeatures) and extractor.needs_raw_observations
        if needs_raw and normaliser is not None and normaliser.norm_obs:
            raise ValueError(
                f"{type(extractor).__name__} needs observations as they are: give VecNormalize norm_obs=False"
            )

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Fill the buffer. Returns False if a callback has stopped the training.

        The locals have SB3's names, since callbacks read them.

        :param env: the agent's
        :param callback: called at the start, at each step and at the end
        :param rollout_buffer: the agent's
        :param n_rollout_steps: steps of each env
        """
        buffer = self._checked_buffer(rollout_buffer, env)
        self._track_features(buffer)
        n_rollout_steps = self._within_budget(n_rollout_steps)
        buffer.buffer_size = n_rollout_steps
        buffer.reset()
        callback.on_rollout_start()
        self._prepare_learner(n_rollout_steps * env.num_envs)

        coding = self._learner.coding
        loss = self._loss()
        every_step = needs_every_step(callback)
        take_step = step_function(env, editable_infos=every_step)
        timed_out_rows = []
        final_observations: list[Any] = []
        for n_steps in range(n_rollout_steps):
            observations = as_batch(self._last_obs, self.observation_space, env.num_envs)
            scaled_actions = self._act(observations, n_steps, loss)
            clipped_actions = coding.for_env(scaled_actions)
            step = take_step(clipped_actions)
            new_obs, rewards, dones, infos = step[:4]
            self.num_timesteps += env.num_envs
            if every_step or len(step.ended):
                callback.update_locals(locals() | self._copies_for_callbacks(observations, n_steps))
                if not callback.on_step():
                    return False
                self._check_policy_is_the_rollouts()
            if len(step.ended):
                self._update_info_buffer([infos[i] for i in step.ended.tolist()], dones[step.ended])
            if len(step.cut_off):
                timed_out_rows.append(n_steps * env.num_envs + step.cut_off)
                final_observations.append(
                    as_batch(step.final_observations, self.observation_space, len(step.cut_off))
                )
            buffer.rewards[n_steps] = rewards
            buffer.episode_starts[n_steps] = self._last_episode_starts
            buffer.pos = n_steps + 1
            self._last_obs = new_obs
            self._last_episode_starts = dones

        self._finish_rollout(timed_out_rows, final_observations)
        callback.update_locals(locals())
        with buffer.past_read_only():
            callback.on_rollout_end()
        return True

    def _checked_buffer(self, buffer: RolloutBuffer, env: VecEnv) -> Rollout:
        if buffer is not self.rollout_buffer or not isinstance(buffer, Rollout):
            raise TypeError("FastPPO fills only the rollout_buffer that it made")
        if not env.num_envs == self.n_envs == buffer.n_envs:
            raise ValueError(
                f"the agent was built for {buffer.n_envs} envs, but has n_envs={self.n_envs} and an env of "
                f"{env.num_envs}; save it, and pass that env to load()"
            )
        return buffer

    def _track_features(self, buffer: Rollout) -> None:
        """Take the last rollout into the statistics, now that the update which relied on them is done."""
        policy = self.policy
        if not (buffer.full and policy.normalize_features):
            return
        policy.check_is_plain()
        self._update_progress()
        if policy.was_trained_elsewhere() or self.lr_schedule(self._current_progress_remaining) == 0:
            return
        indices = self._rng.permutation(buffer.buffer_size * buffer.n_envs)[:TRACKED_OBSERVATIONS]
        with torch_on_one_thread():
            policy.track_features(obs_as_tensor(buffer.pick_observations(indices), self.device))

    def _within_budget(self, n_steps: int) -> int:
        """As many of `n_steps` as it takes to reach the budget, or the end of a call that goes past it."""
        if self.budget is None:
            return n_steps
        steps_left = max(self.budget, self._total_timesteps) - self.num_timesteps
        return min(n_steps, math.ceil(steps_left / self.n_envs)) if steps_left > 0 else n_steps

    def _prepare_learner(self, n_samples: int) -> None:
        """For one rollout. Since the last, a callback may have changed the policy or any setting."""
        bfloat16 = self._uses_bfloat16()
        is_stale = (self._learner.bfloat16, self._learner.threads) != (bfloat16, allowed_threads())
        if is_stale:
            self._learner = Learner(self.policy, bfloat16)
        if is_stale or len(self._samples.values) != n_samples:
            self._samples = self._learner.blank_samples(n_samples)
        self._learner.read_policy()
        self._learner.coding.draw_noise(self._rng, self._samples.actions)

    def _check_policy_is_the_rollouts(self) -> None:
        """A new policy comes with blank samples."""
        if len(self._samples.values) != self.rollout_buffer.values.size:
            raise ValueError(
                "the policy has no rollout of its own to learn from. A callback can replace it only in "
                "_on_training_start or _on_rollout_start"
            )

    def _act(self, observations: Any, step: int, loss: Loss) -> np.ndarray:
        """Draw this step's actions and put them into the buffer. Returns them in the network's units."""
        buffer = self.rollout_buffer
        samples = self._samples
        coding = self._learner.coding
        rows = slice(step * self.n_envs, (step + 1) * self.n_envs)
        self._learner.act(observations, samples, loss, rows)
        if not math.isfinite(samples.values[rows].sum() + samples.actions[rows].sum()):
            raise DivergenceError("learning diverged: an observation or the policy's output is not finite")
        actions = self.policy.mirror_back(observations, samples.actions[rows])
        buffer.store_observations(step, observations)
        buffer.actions[step] = coding.in_env_units(actions)
        buffer.values[step] = samples.values[rows]
        buffer.log_probs[step] = samples.log_probs[rows] - coding.log_scale
        return actions

    def _copies_for_callbacks(self, observations: Any, step: int) -> dict[str, Any]:
        """The locals of SB3's loop that ours has no need of. A callback may keep them."""
        buffer = self.rollout_buffer
        return {
            "obs_tensor": obs_as_tensor(copy.deepcopy(observations), self.device),
            "actions": buffer.actions[step].reshape(-1, *self.action_space.shape or ()).copy(),
            "values": th.from_numpy(buffer.values[step].copy()),
            "log_probs": th.from_numpy(buffer.log_probs[step].copy()),
        }

    def _finish_rollout(self, timed_out_rows: list[np.ndarray], final_observations: list[Any]) -> None:
        """Compute the returns and the advantages. Each list has an entry for each step with a time-out."""
        buffer = self.rollout_buffer
        dones: Any = self._last_episode_starts
        if self.policy.rollouts_seen == 0:
            endings = buffer.episode_starts[1:].sum() + dones.sum()
            self._start_critic_low(terminations=endings - sum(map(len, timed_out_rows)))
        loss = self._loss()
        if timed_out_rows:
            # The time limit is no part of the task, so what would have followed it still counts.
            rows = np.concatenate(timed_out_rows)
            final_values = self._learner.values(joined(final_observations), len(rows), loss)
            buffer.rewards.reshape(-1)[rows] += self.gamma * final_values
        observations = as_batch(self._last_obs, self.observation_space, self.n_envs)
        last_values = self._learner.values(observations, self.n_envs, loss)
        buffer.full = True
        buffer.compute_returns_and_advantage(th.from_numpy(last_values), dones)

    def _start_critic_low(self, terminations: float) -> None:
        """After the first rollout, put the critic below the true values if it is above them.

        On its way to the level of the returns, a ReLU critic moves furthest in the states with the largest
        features. If it comes down from 0, as it would where every step costs, the unusual states look worst,
        and the policy learns to keep still before it has ever seen the goal. If it comes up, they look best,
        and the policy explores.
        """
        buffer = self.rollout_buffer
        n_samples = buffer.rewards.size
        discount = self.gamma * (1 - terminations / n_samples)
        horizon = 1 / max(1 - discount, 1 / n_samples)  # in steps
        error = float(buffer.rewards.mean() * horizon - buffer.values.mean())
        if math.isfinite(error) and error < 0:
            # A cloned policy knows its way, and should not be lured from it.
            shift = error if self.policy.was_trained_elsewhere() else PESSIMISM * error
            self.policy.value_mean += shift
            buffer.values += shift

    def train(self) -> None:
        """Update the policy from the rollout in the buffer."""
        self._check_policy_is_the_rollouts()
        policy = self.policy
        learner = self._learner
        policy.check_is_plain()  # before its critic is changed
        self._read_buffer()
        was_trained_elsewhere = policy.was_trained_elsewhere()
        with torch_on_one_thread():
            policy.track_returns(th.from_numpy(self._samples.returns))
        try:
            learner.read_policy()
            loss = self._loss()
            rate = self._rate()
            statistics = self._run_epochs(loss, rate)
            learner.write_policy()
        finally:
            if not was_trained_elsewhere:
                policy.mark_as_trained_here()
        self._log_update(statistics, loss, rate)

    def _read_buffer(self) -> None:
        """Copy into the samples what a callback may have changed."""
        buffer = self.rollout_buffer
        samples = self._samples
        if not buffer.full:
            raise ValueError("there is no whole rollout to train on; call learn()")
        samples.values[:] = buffer.values.reshape(-1)
        samples.advantages[:] = buffer.advantages.reshape(-1)
        samples.returns[:] = buffer.returns.reshape(-1)
        samples.log_probs[:] = buffer.log_probs.reshape(-1) + self._learner.coding.log_scale
        if not np.isfinite(samples.returns).all():
            raise DivergenceError("learning diverged: a reward or a value is not finite")

    def _run_epochs(self, loss: Loss, rate: float) -> list[np.ndarray]:
        """Returns each minibatch's STATISTICS."""
        learner = self._learner
        samples = self._samples
        moments = self.moments.values.numpy()
        max_kl = math.inf if self.target_kl is None else 1.5 * self.target_kl
        statistics = []
        for _ in range(self.n_epochs):
            self._n_updates += 1
            order = self._rng.permutation(len(samples.values))
            for start in range(0, len(order), self.batch_size):
                batch = order[start : start + self.batch_size]
                gradient, length, means = learner.gradient(samples, loss, batch, float(self.max_grad_norm))
                if not math.isfinite(length):
                    raise DivergenceError(
                        "learning diverged: the gradient is not finite; lower learning_rate"
                    )
                statistics.append(means)
                if means[STATISTICS.index("approx_kl")] > max_kl:
                    return statistics
                self.moments.steps += 1
                learner.step(gradient, moments, rate, int(self.moments.steps), self.optimizer == "muon")
        return statistics

    def _log_update(self, statistics: Sequence[np.ndarray], loss: Loss, rate: float) -> None:
        coding = self._learner.coding
        entries = dict(zip(STATISTICS, np.mean(statistics, axis=0).tolist(), strict=True))
        entries["entropy_loss"] -= coding.log_scale
        if not isinstance(coding, BoxActions):
            del entries["std"]
        entries["loss"] = (
            entries["policy_gradient_loss"]
            + loss.ent_coef * entries["entropy_loss"]
            + loss.vf_coef * entries["value_loss"]
        )
        entries["learning_rate"] = rate
        entries["clip_range"] = loss.clip_range
        entries["explained_variance"] = explained_variance(self._samples.values, self._samples.returns)
        for name, value in entries.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    # Storing

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "_learner",
            "_samples",
            "lr_schedule",
            "rollout_buffer_class",
        ]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "moments"], []
