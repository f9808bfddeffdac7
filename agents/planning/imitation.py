"""Plan first, then imitate: DAgger (Ross et al., 2011) with a planned swing-up as the teacher."""

import math
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch as th
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from agents.common.algorithm import Algorithm, check_finite_weights
from agents.planning.policy import ImitationPolicy
from agents.planning.problem import SwingUp
from agents.planning.tracking import PLAN_SECONDS, TrajectoryController, steps_in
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

    :param policy: `"MlpPolicy"`
    :param env: a cart-pole, a rigid chain or a Furuta pendulum. Its envs must all keep the same constants
    :param learning_rate: Adam's, or a function of the share of the training that remains. By default it
        falls from 3e-3 to 1e-5
    :param plan_seconds: how long the planned swing-up takes, from 0.1 to 60
    :param pushes: the largest standard deviation of the random pushes, as a share of the motor's limit
    :param n_steps: the steps of each env in a round
    :param gradient_steps: the updates of the network in a round
    :param batch_size: the labelled states in one update
    :param memory: how many of the latest labelled states are kept
    :param policy_kwargs: may give `net_arch`, the widths of the hidden layers: `[128, 128, 128]` by default
    :param tensorboard_log: the folder for TensorBoard's logs, or None for none
    :param verbose: 0 prints nothing, and 1 the progress
    :param seed: for the plan, the weights, the pushes and the env
    :param device: where the network runs, as in SB3
    :param _init_setup_model: whether to build the network now; `load` builds it later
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
        self.plan_seconds = plan_seconds
        self.pushes = pushes
        self.n_steps = n_steps
        self.gradient_steps = gradient_steps
        self.batch_size = batch_size
        self.memory = memory
        self.teacher: TrajectoryController | None = None
        self._lessons: np.ndarray | None = None  # rows of an observation and the teacher's command
        # For each env: the steps that its episode has taken, and whether the teacher still has its plan.
        self._episode_steps = np.zeros(0, int)
        self._on_plan = np.zeros(0, bool)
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
            self._task()  # refuses an env that cannot be planned for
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

    def _teacher_suits(self, task: Task) -> bool:
        """Whether there is a plan for this plant and for the present `plan_seconds`."""
        if self.teacher is None:
            return False
        return len(self.teacher.states) == steps_in(self.plan_seconds, task) + 1 and self.teacher.fits(task)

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
        """Plan a swing-up, unless there is one for this plant, and teach it to the network.

        :param total_timesteps: the steps to take, summed over the envs
        :param callback: as in SB3
        :param log_interval: the episodes between two logs, or None for no logs
        :param tb_log_name: the name of the run in TensorBoard
        :param reset_num_timesteps: False goes on from the last call, with its episodes and its schedules
        :param progress_bar: whether to show one
        """
        task = self._task()
        env = cast(VecEnv, self.env)
        needs_a_plan = not self._teacher_suits(task)
        if needs_a_plan or len(self._episode_steps) != self.n_envs:
            self._last_obs = None  # the teacher counts steps, so it cannot join an episode that has begun
        if reset_num_timesteps or self._last_obs is None:  # then SB3 resets the envs
            self._episode_steps = np.zeros(self.n_envs, int)
            self._on_plan = np.ones(self.n_envs, bool)
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(locals(), globals())
        if needs_a_plan:
            self.teacher = TrajectoryController.plan(task, self.plan_seconds, self._rng)
            self._lessons = None

        new_obs: Any = self._last_obs
        whole_training = max(total_timesteps, self._schedule_end)  # this call may be one piece of it
        push_sizes = np.linspace(self.pushes, 0, self.n_envs, endpoint=False)[:, None]  # one for each env
        keep_going = True
        while keep_going and self.num_timesteps < total_timesteps:
            callback.on_rollout_start()
            lessons = [] if self._lessons is None else [self._lessons]
            network_share = min(1.0, self.num_timesteps / whole_training / TEACHER_FADES_BY)
            steps_left = math.ceil((total_timesteps - self.num_timesteps) / self.n_envs)
            for _ in range(min(self.n_steps, steps_left)):
                commands, kept = self._label(new_obs)
                lessons.append(np.hstack([new_obs[kept], commands[kept]], dtype=np.float32))

                network_actions, _ = self.predict(new_obs)
                actions = network_share * network_actions + (1 - network_share) * np.clip(commands, -1, 1)
                actions += push_sizes * self._rng.standard_normal(actions.shape)
                new_obs, rewards, dones, infos = env.step(actions)

                self._last_obs = new_obs
                self.num_timesteps += self.n_envs
                self._episode_steps = np.where(dones, 0, self._episode_steps + 1)
                self._on_plan |= dones
                if dones.any():
                    self._count_episodes(infos, dones, log_interval)
                callback.update_locals(locals())
                keep_going = callback.on_step()
                if not keep_going:
                    break
            callback.on_rollout_end()
            self._lessons = np.concatenate(lessons)[-self.memory :]
            self._train(self._lessons)
        callback.on_training_end()
        return self

    def _label(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The teacher's command for each env, and whether to keep it as a lesson."""
        assert self.teacher is not None
        commands = self.teacher.command(observations, self._episode_steps)
        self._on_plan &= np.abs(commands).max(axis=1) < LOST_COMMAND
        swinging_up = self._episode_steps < len(self.teacher.states)
        sampled = self._rng.random(self.n_envs) < BALANCE_SHARE
        return commands, self._on_plan & (swinging_up | sampled)

    def _train(self, lessons: np.ndarray) -> None:
        policy = self.policy
        self._update_progress()
        self._update_learning_rate(policy.optimizer)
        rows = th.as_tensor(lessons, device=self.device)
        observation_size = get_flattened_obs_dim(self.observation_space)
        features = policy.features(rows[:, :observation_size])
        commands = rows[:, observation_size:]
        for batch in th.randint(len(rows), (self.gradient_steps, self.batch_size)):
            predicted = policy.network(features[batch])
            loss = th.nn.functional.smooth_l1_loss(predicted, commands[batch], beta=0.05)
            policy.optimizer.zero_grad()
            loss.backward()
            policy.optimizer.step()
        check_finite_weights(self)
        self._n_updates += self.gradient_steps
        self.logger.record("train/loss", loss.item())
