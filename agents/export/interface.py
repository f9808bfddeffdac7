"""What the caller of an exported file must know: how often to call it, and what its numbers mean."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.vec_env import make_vec_env
from agents.common.scoring_env import recipes_scoring_env
from agents.common.wrappers import can_be_asked
from agents.export.controller import Controller
from pendulum_envs import is_native


@dataclass(frozen=True)
class Interface:
    """None stands for what neither the agent nor its env tells."""

    observation_space: spaces.Space
    action_space: spaces.Space
    period: float | None  # seconds between calls
    period_source: str
    observation_names: list[str] | None
    observation_units: list[str] | None
    action_limits: list[float] | None  # what an action of 1 is, for each motor
    action_units: list[str] | None

    def description(self) -> list[str]:
        """A paragraph each on the period, the observation and the action."""
        return [self._period_text(), self._observation_text(), self._action_text()]

    def _period_text(self) -> str:
        if self.period is None:
            return "period: unknown. Call it once for each step of the env that it learned in."
        return f"period: call it every {self.period:.9g} s ({self.period_source})."

    def _observation_text(self) -> str:
        text = f"observation: {_space_text(self.observation_space)}."
        if self.observation_names is not None:
            units = self.observation_units or [""] * len(self.observation_names)
            values = [
                f"{name} [{unit}]" if unit else name
                for name, unit in zip(self.observation_names, units, strict=True)
            ]
            return f"{text} In order: {', '.join(values)}."
        if is_image_space(self.observation_space):
            return f"{text} Pixels, from 0 to 255."
        return f"{text} In the units of the env."

    def _action_text(self) -> str:
        space = self.action_space
        text = f"action: {_space_text(space)}."
        if self.action_limits is None or self.action_units is None:
            return f"{text} In the units of the env." if isinstance(space, spaces.Box) else text
        motors = zip(self.action_limits, self.action_units, strict=True)
        limits = ", ".join(f"{limit:.9g} {unit}" for limit, unit in motors)
        n_motors = len(self.action_limits)
        if n_motors > 1:
            limits += ", motor by motor"
        if not isinstance(space, spaces.Discrete):
            return f"{text} An action of 1 is {limits}."
        n_levels = round(space.n ** (1 / n_motors))
        text += f" It stands for one of {n_levels} evenly spaced levels from -1 to 1"
        if n_motors > 1:
            text += " for each motor, with the first motor as the highest digit"
        return f"{text}. A level of 1 is {limits}."


def _space_text(space: spaces.Space) -> str:
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return f"the index of one of {space.n} choices"
    text = " ".join(str(space).split())
    if len(space.shape or ()) > 1:
        text += ", with the last index running fastest"
    return text


def find_interface(agent: object, controller: Controller, period: float | None = None) -> Interface:
    """As in the env that the agent is scored on. A `period` that is given takes the place of the env's."""
    env = _scoring_env(agent)
    period_source = "as given to export"
    if period is None:
        period, period_source = _period(agent, env, controller.repeats)
    observation_size = math.prod(controller.input_space.shape)
    limits = _published(env, "action_limits")
    units = _published(env, "action_units")
    has_limits = np.ndim(limits) == 1 and np.shape(units) == np.shape(limits)
    return Interface(
        observation_space=controller.input_space,
        action_space=controller.action_space,
        period=None if period is None else float(period),
        period_source=period_source,
        observation_names=_texts(_published(env, "observation_names"), observation_size),
        observation_units=_texts(_published(env, "observation_units"), observation_size),
        action_limits=[float(limit) for limit in limits] if has_limits else None,
        action_units=[str(unit) for unit in units] if has_limits else None,
    )


def _scoring_env(agent: object) -> VecEnv | None:
    """A recipe may train in an env that holds each action for longer than the one that it is scored on."""
    if not isinstance(agent, BaseAlgorithm):
        return None
    env = agent.get_env()
    scoring_env = getattr(agent, "scoring_env", None) if env is None else recipes_scoring_env(env)
    if scoring_env and is_native(scoring_env["env_id"]):  # to make any other env might switch on a rig
        return make_vec_env(scoring_env["env_id"], **scoring_env["env_kwargs"])
    return env if env is not None and can_be_asked(env) else None


def _period(agent: Any, env: VecEnv | None, wrapper_repeats: int) -> tuple[float | None, str]:
    """The seconds between calls, and where that figure is from."""
    if hasattr(agent, "control_period"):
        return agent.control_period, "the agent's control_period"
    # Gymnasium's cart-pole and its copies call their step `tau`. Elsewhere that is a torque.
    is_cart_pole = _published(env, "dt") is None and _published(env, "force_mag") is not None
    step_name = "tau" if is_cart_pole else "dt"
    step = _shared_number(env, step_name)
    env_repeats = 1 if _published(env, "action_repeat") is None else _shared_number(env, "action_repeat")
    if step is None or env_repeats is None:
        return None, ""
    repeats = env_repeats * wrapper_repeats
    source = f"the env's {step_name}" if repeats == 1 else f"{repeats:g} times the env's {step_name}"
    return float(f"{step * repeats:.12g}"), source  # 3 * 0.1 is not quite 0.3


def _published(env: VecEnv | None, name: str) -> Any:
    """The first env's attribute, or None."""
    if env is None or not env.has_attr(name):
        return None
    return env.get_attr(name, 0)[0]


def _shared_number(env: VecEnv | None, name: str) -> float | None:
    """An attribute that is the same positive number in all envs, or None."""
    if env is None or not env.has_attr(name):
        return None
    first, *others = env.get_attr(name)
    if not isinstance(first, Real) or not 0 < float(first) < math.inf:
        return None
    return float(first) if all(other == first for other in others) else None


def _texts(values: Any, count: int) -> list[str] | None:
    """The values, if there is one for each of `count`."""
    return [str(value) for value in values] if np.shape(values) == (count,) else None
