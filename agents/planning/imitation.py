"""Plan first, then imitate: DAgger (Ross et al., 2011) with a planned swing-up as the teacher."""

from typing import Any, ClassVar, Self, cast

import numpy as np
import torch as th
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from agents.common.algorithm import Algorithm, check_finite_weights
from agents.planning.policy import ImitationPolicy
from agents.planning.problem import SwingUp
from agents.planning.tracking import PLAN_SECONDS, TrajectoryController
from pendulum_envs.checks import check_count, check_number
from pendulum_envs.tasks.base import Task

LOST_COMMAND = 3.0  # a teacher that asks for this many times the motor's limit has lost its plan
TEACHER_FADES_BY = 0.3  # of the training
BALANCE_SHARE = 0.15  # of the steps after the swing-up are kept: they are many, and alike
DEFAULT_LEARNING_RATE = LinearSchedule(3e-3, 1e-5, 1.0)


class PlanImitation(Algorithm):
    """Learns to swing up one of our rigid chains. It is model-based: it plans with the env's equations.

    In each round the envs take `n_steps`, driven by a blend that moves from the teacher to the network, with
    random pushes. The teacher labels the states, and the network takes `gradient_steps` on the latest
    `memory` of them.

    :param plan_seconds: how long the planned swing-up takes
    :param pushes: the largest standard deviation of the random pushes, as a share of the motor's limit
    """

    algorithm_name = "PlanImitation"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": ImitationPolicy}
    policy: ImitationPolicy

    def __init__(
        self,
        policy: str | type[ImitationPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = DEFAULT_LEARNING_RATE,
        *,
        plan_seconds: float = 3.5,
        pushes: float = 0.2,
        n_steps: int = 500,
        gradient_steps: int = 500,
        batch_size: int = 256,
        memory: int = 300_000,
        policy_kwargs: dict[str, Any] | None = None,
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
            policy_kwargs,
            device=device,
            support_multi_env=True,
            seed=seed,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
        )
        self.plan_seconds, self.pushes = plan_seconds, pushes
        self.n_steps, self.gradient_steps, self.batch_size, self.memory = (
            n_steps,
            gradient_steps,
            batch_size,
            memory,
        )
        self.teacher: TrajectoryController | None = None
        self._lessons: np.ndarray | None = None  # rows of an observation and the teacher's command
        if _init_setup_model:
            self._setup_model()

    def _check_settings(self) -> None:
        check_number("plan_seconds", self.plan_seconds, *PLAN_SECONDS)
        check_number("pushes", self.pushes, 0, 1)
        for name in ("n_steps", "gradient_steps", "batch_size", "memory"):
            check_count(name, getattr(self, name))

    def _setup_model(self) -> None:
        self._check_settings()
        if self.env is not None:
            self._task()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        policy: Any = self.policy_class(
            self.observation_space, self.action_space, self.lr_schedule, **self.policy_kwargs
        )
        self.policy = policy.to(self.device)

    def _task(self) -> Task:
        if self.env is None or not self.env.has_attr("task"):
            raise ValueError("PlanImitation needs one of our rigid chains as its env")
        first, *others = self.env.get_attr("task")
        if any(self.env.get_attr("randomize")) or any(other != first for other in others):
            raise ValueError("PlanImitation teaches one plan, so its envs must keep the same constants")
        return SwingUp(first).task

    def _teacher_for(self, task: Task) -> TrajectoryController:
        """Plans anew if the plant or `plan_seconds` has changed, and then forgets the old plan's lessons."""
        steps = max(1, round(self.plan_seconds / task.dt))
        if not (self.teacher and len(self.teacher.states) == steps + 1 and self.teacher.fits(task)):
            self.teacher, self._lessons = TrajectoryController.plan(task, self.plan_seconds, self._rng), None
        return self.teacher

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1000,
        tb_log_name: str = "PlanImitation",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        task, env = self._task(), cast(VecEnv, self.env)
        self._last_obs = None  # the teacher counts steps, so episodes must start afresh
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(locals(), globals())
        teacher = self._teacher_for(task)
        new_obs: Any = self._last_obs
        steps, on_plan = np.zeros(self.n_envs, int), np.ones(self.n_envs, bool)
        push_sizes, going = np.linspace(self.pushes, 0, self.n_envs, endpoint=False)[:, None], True
        while going and self.num_timesteps < total_timesteps:
            callback.on_rollout_start()
            lessons = [] if self._lessons is None else [self._lessons]
            own_share = min(1.0, self.num_timesteps / total_timesteps / TEACHER_FADES_BY)
            for _ in range(min(self.n_steps, -((self.num_timesteps - total_timesteps) // self.n_envs))):
                commands = teacher.command(new_obs, steps)
                on_plan &= np.abs(commands).max(axis=1) < LOST_COMMAND
                kept = on_plan & (
                    (steps < len(teacher.states)) | (self._rng.random(self.n_envs) < BALANCE_SHARE)
                )
                lessons.append(np.hstack([new_obs[kept], commands[kept]], dtype=np.float32))
                actions = own_share * self.predict(new_obs)[0] + (1 - own_share) * np.clip(commands, -1, 1)
                actions += push_sizes * self._rng.standard_normal(actions.shape)
                new_obs, rewards, dones, infos = env.step(actions)
                self._last_obs = new_obs
                steps, on_plan = np.where(dones, 0, steps + 1), on_plan | dones
                self.num_timesteps += self.n_envs
                if dones.any():
                    self._count_episodes(infos, dones, log_interval)
                callback.update_locals(locals())
                if not (going := callback.on_step()):
                    break
            callback.on_rollout_end()
            self._lessons = np.concatenate(lessons)[-self.memory :]
            self._train(self._lessons)
        callback.on_training_end()
        return self

    def _train(self, lessons: np.ndarray) -> None:
        policy, size = self.policy, -self.policy.network[-1].out_features  # type: ignore[operator]
        self._update_progress()
        self._update_learning_rate(policy.optimizer)
        rows = th.as_tensor(lessons, device=self.device)
        features, commands = policy.features(rows[:, :size]), rows[:, size:]
        for batch in th.randint(len(rows), (self.gradient_steps, self.batch_size)):
            loss = th.nn.functional.smooth_l1_loss(
                policy.network(features[batch]), commands[batch], beta=0.05
            )
            policy.optimizer.zero_grad()
            loss.backward()
            policy.optimizer.step()
        check_finite_weights(self)
        self._n_updates += self.gradient_steps
        self.logger.record("train/loss", loss.item())
