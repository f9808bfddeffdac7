"""FastPPO: SB3's PPO, with its two loops rewritten to keep up with a native batch."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule, explained_variance
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.stepping import step_function
from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.callbacks import needs_every_step
from agents.common.threads import torch_on_one_thread
from agents.ppo.learner import Learner
from agents.ppo.objective import STATISTICS, Loss
from agents.ppo.policy import FastPolicy
from agents.ppo.products import HAS_BFLOAT16
from agents.swing_up.features import SwingUpFeatures
from pendulum_envs.checks import check_choice, check_count, check_number, check_positive

TRACKED_OBSERVATIONS = 4096  # of each rollout, for the mean and variance of the features


class FallsInEachCall(LinearSchedule):
    """Over each call of `learn`, and not over all calls together, so that training in pieces works too."""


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
    """PPO for Box and Discrete actions. docs/fast-ppo.md describes the settings."""

    algorithm_name = "FastPPO"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": FastPolicy}
    policy: FastPolicy  # type: ignore[assignment]
    fixed_settings = (
        *Algorithm.fixed_settings,
        *("use_sde", "sde_sample_freq", "rollout_buffer_class", "rollout_buffer_kwargs"),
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
        gae_lambda: float = 0.9,
        clip_range: float | Schedule = 0.2,
        clip_range_vf: float | Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.003,
        vf_coef: float = 0.5,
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
        self.n_steps, self.batch_size, self.n_epochs = n_steps, batch_size, n_epochs  # type: ignore[assignment]
        self._open_sizes = [name for name in _SIZES if getattr(self, name) is None]
        self.optimizer, self.precision = optimizer, precision
        if _init_setup_model:
            self._setup_model()
            self._uses_bfloat16()

    def _setup_model(self) -> None:
        self._choose_sizes()
        self._check_settings()
        with torch_on_one_thread():  # or the first weights would depend on the number of threads
            super()._setup_model()
        self._learner = Learner(self.policy, bfloat16=False)
        self.moments = Moments(len(self._learner.network.parameters))

    def _choose_sizes(self) -> None:
        """Those left open suit the number of envs: few samples are used many times, and many once."""
        sizes = vars(self)  # past `__setattr__`, which would take them for the user's
        if "n_steps" in self._open_sizes:
            sizes["n_steps"] = max(32, 1024 // self.n_envs)
        check_count("n_steps", self.n_steps)
        samples = self.n_steps * self.n_envs
        if "batch_size" in self._open_sizes:
            sizes["batch_size"] = math.ceil(samples / max(1, min(16, samples // 256)))
        if "n_epochs" in self._open_sizes:
            sizes["n_epochs"] = max(1, min(8, 32_768 // samples))

    def _check_settings(self) -> None:
        if not issubclass(self.policy_class, FastPolicy):
            raise TypeError(f'policy must be "MlpPolicy" or FastPolicy, got {self.policy_class.__name__}')
        if not isinstance(self.action_space, spaces.Box | spaces.Discrete):
            raise ValueError(f"FastPPO takes Box or Discrete actions, got {self.action_space}")
        if isinstance(self.observation_space, spaces.Dict):
            raise ValueError("FastPPO takes no Dict observations; use gymnasium.wrappers.FlattenObservation")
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
            if isinstance(value := getattr(self, name), int | float | str):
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

    def _uses_bfloat16(self) -> bool:
        if self.precision == "bfloat16" and not HAS_BFLOAT16:
            raise ValueError('precision="bfloat16" needs a CPU with AVX512-BF16; "auto" takes what there is')
        return HAS_BFLOAT16 and self.precision != "float32"

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "FastPPO",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        normaliser = self.get_vec_normalize_env()
        if normaliser and normaliser.norm_obs and isinstance(self.policy.features_extractor, SwingUpFeatures):
            raise ValueError("SwingUpFeatures needs the angles as they are: give VecNormalize norm_obs=False")
        self._make_room()
        return super()._setup_learn(*args, **kwargs)

    def _make_room(self) -> None:
        """For rollouts of `n_steps`, in the present precision."""
        self._room = self.n_steps, self.precision
        self._learner = Learner(self.policy, self._uses_bfloat16())
        self._samples = self._learner.blank_samples(self.n_steps * self.n_envs)
        self.rollout_buffer.buffer_size = self.n_steps

    def _rate(self) -> float:
        if not isinstance(self.learning_rate, FallsInEachCall):
            return float(self.lr_schedule(self._current_progress_remaining))
        start = self._num_timesteps_at_start
        done = self.num_timesteps - len(self._samples.values) - start  # before this rollout
        return self.learning_rate(1 - done / max(1, self._total_timesteps - start))

    def _loss(self) -> Loss:
        def now(schedule: Any) -> float:
            return math.inf if schedule is None else FloatSchedule(schedule)(self._current_progress_remaining)

        return Loss(
            self.policy.choices,
            float(self.policy.value_mean),
            float(self.policy.value_std),
            now(self.clip_range),
            now(self.clip_range_vf),
            float(self.ent_coef),
            float(self.vf_coef),
            bool(self.normalize_advantage),
        )

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """As in SB3, whose names for the locals it keeps, since callbacks read them."""
        buffer = rollout_buffer
        if buffer.full and self.policy.normalize_features:
            self._track_features()
        if self._room != (self.n_steps, self.precision):  # a callback has changed one
            self._make_room()
        buffer.reset()
        callback.on_rollout_start()
        self._learner.read_policy()
        loss, every_step, steps = self._loss(), needs_every_step(callback), []
        take_step = step_function(env, editable_infos=every_step)
        draw = self._rng.random if self.policy.choices else self._rng.standard_normal
        draw(dtype=np.float32, out=self._samples.actions)
        for n_steps in range(n_rollout_steps):
            actions, values, log_probs = self._act(n_steps, loss)
            clipped_actions = self._for_the_env(actions)
            step = take_step(clipped_actions)
            new_obs, rewards, dones, infos = step[:4]
            self.num_timesteps += env.num_envs
            if every_step or dones.any():
                tensors = {"values": values, "log_probs": log_probs, "obs_tensor": self._last_obs}
                callback.update_locals(locals() | {name: th.as_tensor(own) for name, own in tensors.items()})
                if not callback.on_step():
                    return False
            if len(step.ended):
                self._update_info_buffer([infos[i] for i in step.ended.tolist()], dones[step.ended])
            buffer.actions[n_steps], buffer.rewards[n_steps] = actions, rewards
            buffer.values[n_steps], buffer.log_probs[n_steps] = values, log_probs
            buffer.episode_starts[n_steps] = self._last_episode_starts
            steps.append((n_steps * env.num_envs + step.cut_off, step.final_observations))
            self._last_obs, self._last_episode_starts = new_obs, dones
        # The time limit is no part of the task, so what would have followed it still counts.
        rows, finals = zip(*steps, strict=True)
        buffer.rewards.reshape(-1)[np.concatenate(rows)] += self.gamma * self._values(finals, loss)
        buffer.pos, buffer.full = n_rollout_steps, True
        buffer.compute_returns_and_advantage(th.as_tensor(self._values([new_obs], loss)), dones)
        callback.update_locals(locals())
        # The kernels keep these in a form of their own, so a callback's change could not reach them.
        fixed = buffer.observations, buffer.actions
        for array in fixed:
            array.flags.writeable = False
        callback.on_rollout_end()
        if fixed[0] is not buffer.observations or fixed[1] is not buffer.actions:
            raise ValueError("a callback cannot replace the observations or the actions of FastPPO's rollout")
        return True

    def _act(self, step: int, loss: Loss) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The actions, values and log-probabilities for the last observations, which go into the buffer."""
        observations, samples = self.rollout_buffer.observations[step], self._samples
        observations[:] = np.reshape(self._last_obs, observations.shape)  # type: ignore[arg-type]
        rows = slice(step * self.n_envs, (step + 1) * self.n_envs)
        self._learner.act(observations, samples, loss, rows.start)
        if not np.isfinite(samples.values[rows].sum() + samples.actions[rows].sum()):
            raise DivergenceError("learning diverged: an observation or the policy's output is not finite")
        actions = self._mirrored_back(samples.actions[rows], self.policy.sides(observations))
        return actions, samples.values[rows], samples.log_probs[rows]

    def _values(self, batches: Sequence[Any], loss: Loss) -> np.ndarray:
        stored = self.rollout_buffer.observations
        parts = [np.asarray(batch, stored.dtype).reshape(-1, *stored.shape[2:]) for batch in batches]
        observations = np.concatenate(parts)
        return self._learner.values(observations, loss) if len(observations) else np.empty(0, np.float32)

    def _track_features(self) -> None:
        observations = self.rollout_buffer.observations.reshape(-1, *self.rollout_buffer.obs_shape)  # type: ignore[misc]
        picked = self._rng.permutation(len(observations))[:TRACKED_OBSERVATIONS]
        with torch_on_one_thread():
            self.policy.track_features(th.as_tensor(observations[picked]))

    def _mirrored_back(self, actions: np.ndarray, sides: np.ndarray | None) -> np.ndarray:
        if sides is None:
            return actions
        choices = self.policy.choices
        return np.where(sides < 0, choices - 1 - actions, actions) if choices else sides * actions

    def _for_the_env(self, actions: np.ndarray) -> np.ndarray:
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return actions[:, 0].astype(space.dtype) + space.start
        return self.policy.unscale_action(actions.clip(-1, 1).reshape(-1, *space.shape))  # type: ignore[misc]

    def train(self) -> None:
        buffer, learner = self.rollout_buffer, self._learner
        samples = self._samples
        for name in ("log_probs", "values", "advantages", "returns"):  # a callback may have changed them
            getattr(samples, name)[:] = getattr(buffer, name).reshape(-1)
        if not np.isfinite(samples.returns).all():
            raise DivergenceError("learning diverged: a reward or a value is not finite")
        with torch_on_one_thread():
            self.policy.track_returns(th.as_tensor(samples.returns))
        learner.read_policy()
        loss, rate = self._loss(), self._rate()
        measured = self._run_epochs(loss, rate)
        learner.write_policy()
        means = dict(zip(STATISTICS, np.mean(measured, axis=0).tolist(), strict=True))
        total = (
            means["policy_gradient_loss"]
            + loss.ent_coef * means["entropy_loss"]
            + loss.vf_coef * means["value_loss"]
        )
        for name, value in (
            means | {"loss": total, "learning_rate": rate, "clip_range": loss.clip_range}
        ).items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/explained_variance", explained_variance(samples.values, samples.returns))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _run_epochs(self, loss: Loss, rate: float) -> list[np.ndarray]:
        """Returns each minibatch's STATISTICS."""
        learner, samples, moments, measured = self._learner, self._samples, self.moments, []
        for _ in range(self.n_epochs):
            self._n_updates += 1
            order = self._rng.permutation(len(samples.values))
            for start in range(0, len(order), self.batch_size):
                batch = order[start : start + self.batch_size]
                gradient, length, statistics = learner.gradient(
                    samples, loss, batch, float(self.max_grad_norm)
                )
                if not math.isfinite(length):
                    raise DivergenceError(
                        "learning diverged: the gradient is not finite; lower learning_rate"
                    )
                measured.append(statistics)
                if (
                    self.target_kl is not None
                    and statistics[STATISTICS.index("approx_kl")] > 1.5 * self.target_kl
                ):
                    return measured
                moments.steps += 1
                learner.step(
                    gradient, moments.values.numpy(), rate, int(moments.steps), self.optimizer == "muon"
                )
        return measured

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_learner", "_samples", "_room"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "moments"], []
