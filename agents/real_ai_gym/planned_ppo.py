"""FastPPO for every state, and a planned swing-up for the one that matters most: hanging at rest.

A policy that is learned through noise is robust, but spends four times the energy that it must. A plan is
thrifty, but good only nearby. So the plan acts inside its funnel, and the network everywhere else,
except that an acrobot near upright has a balancer.
"""

import dataclasses
from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from agents.planning.problem import SwingUp
from agents.ppo.algorithm import FastPPO
from agents.ppo.policy import FastPolicy
from agents.real_ai_gym.balancer import Balancer
from agents.real_ai_gym.funnel import Funnel
from agents.real_ai_gym.shooting import Scales, plan_thriftily
from agents.swing_up.features import Layout
from pendulum_envs.checks import check_count, check_number, check_positive
from pendulum_envs.tasks.chains import ChainSwingUp

LEADERBOARD = Scales()


class PlannedPolicy(FastPolicy):
    acting_only = ("_predict", "_greedy")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        links = Layout.of(self.observation_space).links
        self.funnel, self.balancer = Funnel(links), Balancer() if links == 2 else None

    def follow(self, task: ChainSwingUp, planned: np.ndarray) -> None:
        self.funnel.follow(SwingUp(task), planned)
        if self.balancer:
            self.balancer.fit(task)
            if self.balancer.in_use:
                self.funnel.end_before_upright()

    def _around(self, observations: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """The network's `actions`, where neither the plan nor the balancer takes their place."""
        return self.funnel(observations, self.balancer(observations, actions) if self.balancer else actions)

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return self._around(observation.float(), super()._predict(observation, deterministic))

    def _greedy(self, rows: np.ndarray) -> np.ndarray:
        return self._around(th.from_numpy(rows), th.from_numpy(super()._greedy(rows))).numpy()


class PlannedPPO(FastPPO):
    """For a chain on a fixed pivot with one motor. `learn` first plans for the plant of its first env.

    :param plan_seconds: by when the plan must be all but upright
    :param plan_guesses: how many random swings the planner improves
    :param plan_scales: what the plan saves on; see `Scales`
    :param control_period: seconds between calls of the finished policy

    Other keyword arguments are those of `FastPPO`.
    """

    algorithm_name = "PlannedPPO"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": PlannedPolicy}
    policy: PlannedPolicy

    def __init__(
        self,
        policy: str | type[PlannedPolicy],
        env: GymEnv | str | None,
        *,
        plan_seconds: float = 1.6,
        plan_guesses: int = 150,
        plan_scales: tuple[float, ...] = LEADERBOARD,
        control_period: float = 0.002,
        **kwargs: Any,
    ) -> None:
        self.plan_seconds, self.plan_guesses = plan_seconds, plan_guesses
        self.plan_scales, self.control_period = tuple(plan_scales), control_period
        self._planned_for: list[Any] | None = None
        super().__init__(policy, env, **kwargs)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not issubclass(self.policy_class, PlannedPolicy):
            raise TypeError(f'policy must be "MlpPolicy" or PlannedPolicy, got {self.policy_class.__name__}')
        self._check_plan_settings()

    def _check_plan_settings(self) -> None:
        check_number("plan_seconds", self.plan_seconds, 0.5, 10)
        check_count("plan_guesses", self.plan_guesses)
        check_number("control_period", self.control_period, 0.0005, 0.025)
        if len(self.plan_scales) != len(Scales._fields):
            raise ValueError(f"plan_scales takes {', '.join(Scales._fields)}; got {self.plan_scales}")
        for scale in self.plan_scales:
            check_positive("each of plan_scales", scale)

    def _setup_model(self) -> None:
        self._check_plan_settings()
        if self.env is not None:
            self._task()
        super()._setup_model()

    def _task(self) -> ChainSwingUp:
        """The first env's plant, called at the control period."""
        env: Any = self.env
        task = env.get_attr("task", [0])[0] if env.has_attr("task") else None
        if not (isinstance(task, ChainSwingUp) and task.cart_mass is None and task.n_motors == 1):
            raise ValueError("PlannedPPO needs one of our chains on a fixed pivot, with one motor")
        if env.get_attr("randomize", [0])[0]:
            task = env.get_attr("task_as_given", [0])[0]
        ideal = {"action_repeat": 1, "action_delay": 0, "observation_noise": 0.0, "encoder_step": 0.0}
        task = dataclasses.replace(task, dt=self.control_period, substeps=None, **ideal)
        SwingUp(task)  # refuses other observations and discrete actions
        return task

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self.get_vec_normalize_env() and self.get_vec_normalize_env().norm_obs:  # type: ignore[union-attr]
            raise ValueError("the plan needs the angles as they are: give VecNormalize norm_obs=False")
        ready, task = super()._setup_learn(*args, **kwargs), self._task()
        asked = [repr(task.plant), task.max_torque, task.dt, self.plan_seconds, self.plan_guesses]
        if self._planned_for != (asked := [*asked, *task.driven_joints, *self.plan_scales]):
            actions = plan_thriftily(
                task, Scales(*self.plan_scales), self.plan_seconds, self.plan_guesses, self._rng
            )
            self.policy.follow(task, actions)
            self._planned_for = asked
        return ready
