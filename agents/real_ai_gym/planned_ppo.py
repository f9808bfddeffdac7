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
    """The policy of `PlannedPPO`. Training uses the network alone, and `predict` the plan as well.

    :param args: those of `FastPolicy`
    :param kwargs: those of `FastPolicy`
    """

    acting_only = ("_predict", "_greedy")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.funnel = Funnel(Layout.of(self.observation_space).links)
        self.balancer: Balancer | None = None  # only an acrobot gets one

    def follow(self, task: ChainSwingUp, planned_actions: np.ndarray) -> None:
        """Take on a plan.

        :param task: the plant that it was made for
        :param planned_actions: an action for each step from hanging
        """
        self.funnel.follow(SwingUp(task), planned_actions)
        self.balancer = None
        if task.n_links == 2 and task.driven_joints == (1,):
            self.balancer = Balancer()
            self.balancer.fit(task)
            self.funnel.end_before_upright()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Have a balancer if the stored policy had one. Torch then fills it in."""
        # Release 0.2.0 stored one for any two links, with a flag that says whether it acts.
        in_use = state_dict.pop(f"{prefix}balancer.in_use", True)
        keys = [key for key in state_dict if key.startswith(f"{prefix}balancer.")]
        if keys and in_use:
            self.balancer = Balancer()
        else:
            self.balancer = None
            for key in keys:
                del state_dict[key]
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _with_the_plan(self, observations: th.Tensor, network_actions: th.Tensor) -> th.Tensor:
        fallback = network_actions
        if self.balancer is not None:
            fallback = self.balancer(observations, network_actions)
        return self.funnel(observations, fallback)

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        network_actions = super()._predict(observation, deterministic)
        return self._with_the_plan(observation.float(), network_actions)

    def _greedy(self, rows: np.ndarray) -> np.ndarray:
        network_actions = th.from_numpy(super()._greedy(rows))
        return self._with_the_plan(th.from_numpy(rows), network_actions).numpy()


class PlannedPPO(FastPPO):
    """FastPPO around a thrifty plan. `learn` first plans a swing-up for the plant of its first env.

    :param policy: `"MlpPolicy"`
    :param env: one of our chains on a fixed pivot with one motor, such as the acrobot or the pendubot
    :param plan_seconds: by when the plan must be all but upright, from 0.5 to 10. A larger or weaker plant
        needs longer
    :param plan_guesses: how many random swings the planner improves
    :param plan_scales: the RealAIGym score's scales of time, work, torque, roughness and speed. A measure
        with a larger scale counts for less
    :param control_period: the seconds between calls of the finished policy, from 0.0005 to 0.025
    :param kwargs: the other settings of `FastPPO`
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
        self.plan_seconds = plan_seconds
        self.plan_guesses = plan_guesses
        self.plan_scales = tuple(plan_scales)
        self.control_period = control_period
        self._planned_for: list[Any] | None = None  # all that the present plan depends on
        super().__init__(policy, env, **kwargs)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not issubclass(self.policy_class, PlannedPolicy):
            raise TypeError(f'policy must be "MlpPolicy" or PlannedPolicy, got {self.policy_class.__name__}')
        check_number("plan_seconds", self.plan_seconds, 0.5, 10)
        check_count("plan_guesses", self.plan_guesses)
        check_number("control_period", self.control_period, 0.0005, 0.025)
        if len(self.plan_scales) != len(Scales._fields):
            raise ValueError(f"plan_scales takes {', '.join(Scales._fields)}; got {self.plan_scales}")
        for scale in self.plan_scales:
            check_positive("each of plan_scales", scale)
        if self.env is not None:
            self._task()  # last, since it reads the plant at `control_period`

    def _task(self) -> ChainSwingUp:
        """The first env's plant, at the control period and with an ideal rig. Refuses any other kind."""
        env: Any = self.env
        task = env.get_attr("task", [0])[0] if env.has_attr("task") else None
        if not (isinstance(task, ChainSwingUp) and task.cart_mass is None and task.n_motors == 1):
            raise ValueError("PlannedPPO needs one of our chains on a fixed pivot, with one motor")
        if env.get_attr("randomize", [0])[0]:
            task = env.get_attr("task_as_given", [0])[0]
        task = dataclasses.replace(
            task,
            dt=self.control_period,
            substeps=None,
            action_repeat=1,
            action_delay=0,
            observation_noise=0.0,
            encoder_step=0.0,
        )
        SwingUp(task)  # refuses other observations and discrete actions
        return task

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        normalizer = self.get_vec_normalize_env()
        if normalizer is not None and normalizer.norm_obs:
            raise ValueError("the plan needs the angles as they are: give VecNormalize norm_obs=False")
        total_timesteps, callback = super()._setup_learn(*args, **kwargs)
        self._update_plan()
        return total_timesteps, callback

    def _update_plan(self) -> None:
        """Plan, unless the present plan was made for this plant and these settings."""
        task = self._task()
        inputs = [
            repr(task.plant),
            task.max_torque,
            task.dt,
            self.plan_seconds,
            self.plan_guesses,
            *task.driven_joints,
            *self.plan_scales,
        ]
        if inputs != self._planned_for:
            scales = Scales(*self.plan_scales)
            actions = plan_thriftily(task, scales, self.plan_seconds, self.plan_guesses, self._rng)
            self.policy.follow(task, actions)
            self._planned_for = inputs
