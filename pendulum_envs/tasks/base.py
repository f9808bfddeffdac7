"""What every task provides, and the options that all of them share."""

import dataclasses
import math
import operator
import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pendulum_envs.checks import check_choice, check_count, check_number
from pendulum_envs.physics.arithmetic import Value, Vector, clip, sin_cos, wrap

MAX_DISCRETE_ACTIONS = 2**31
MAX_SENSORS = 512
SATURATION = 1.5  # sensors read up to this many times a value's usual range


class Channel(NamedTuple):
    """One observed value. It usually stays within +-`usual`, and always within +-`bound`."""

    name: str
    usual: float
    bound: float = math.inf
    periodic: bool = False


class Pose(NamedTuple):
    """What there is to draw."""

    cart: float | None
    angles: Vector  # from upright
    lengths: Vector
    torques: Vector  # in each joint, as a share of the limit
    force: float = 0.0  # on the cart, likewise
    track: float = 0.0  # half its length


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A task's methods are pure arithmetic (see `physics.arithmetic`); its fields are the env's arguments."""

    dt: ClassVar[float]  # seconds a step
    goal_starts: ClassVar[int]  # how many starts "solved" is judged on

    duration: int  # steps in an episode, before action repeat
    substeps: int = 1
    start_noise: float = 0.05
    discrete_actions: int | None = None
    observation: str = "angles"
    action_repeat: int = 1
    sensors: int = 0  # if any, they are observed instead of the state
    sensor_noise: float = 0.05

    def __post_init__(self) -> None:
        check_count("duration", self.duration)
        check_count("substeps", self.substeps, high=10_000)
        check_count("action_repeat", self.action_repeat, high=self.duration)
        check_number("start_noise", self.start_noise, 0, 100)
        check_choice("observation", self.observation, ("angles", "trig"))
        check_count("sensors", self.sensors, low=0, high=MAX_SENSORS)
        check_number("sensor_noise", self.sensor_noise, 0, 100)
        if self.sensors and self.observation == "trig":
            raise ValueError('sensors replace the observation, so observation="trig" cannot go with them')
        if self.discrete_actions is not None:
            most = int(MAX_DISCRETE_ACTIONS ** (1 / self.n_motors))
            check_count("discrete_actions", self.discrete_actions, low=2, high=most)

    @property
    @abstractmethod
    def n_motors(self) -> int: ...

    @property
    @abstractmethod
    def state_size(self) -> int: ...

    @property
    @abstractmethod
    def n_start_noises(self) -> int: ...

    @abstractmethod
    def channels(self) -> list[Channel]:
        """The leading values of the state, which are observed. An angle with a bound is wrapped."""

    @abstractmethod
    def start(self, noise: Vector) -> Vector:
        """The first state, from `n_start_noises` standard normal numbers."""

    @abstractmethod
    def substep(self, state: Vector, action: Vector) -> Vector:
        """The state after `dt / substeps`, with each motor's action in [-1, 1]."""

    @abstractmethod
    def height(self, state: Vector) -> Value: ...

    @abstractmethod
    def reward(self, state: Vector) -> Value: ...

    def terminated(self, state: Vector) -> Value:
        return 0.0

    @abstractmethod
    def pose(self, state: Vector, action: Vector) -> Pose: ...

    @abstractmethod
    def succeeded(self, episode_return: float, states: np.ndarray) -> bool:
        """Whether an episode that ran its full length met the goal. `states` has a row for each step."""

    def solved(self, returns: np.ndarray, successes: np.ndarray) -> bool:
        """Whether a policy with these episodes solves the task."""
        return bool(successes.mean() >= 0.9)

    def observed(self) -> list[Channel]:
        """The channels of the observation, after the `observation` and `sensors` options."""
        if self.sensors:
            return [Channel(f"sensor{i + 1}", SATURATION) for i in range(self.sensors)]
        observed = []
        for channel in self.channels():
            if channel.periodic and self.observation == "trig":
                observed += [Channel(f"{part}({channel.name})", 1.0, 1.0) for part in ("cos", "sin")]
            else:
                observed.append(channel)
        return observed

    def observe(self, state: Vector, sensor_noise: Vector) -> Vector:
        if self.sensors:
            return self._sense(state, sensor_noise)
        values: list[Value] = []
        for channel, value in zip(self.channels(), state, strict=False):
            if channel.periodic and self.observation == "trig":
                values += reversed(sin_cos(value))
            else:
                values.append(wrap(value) if channel.periodic and channel.bound < math.inf else value)
        return values

    def _sense(self, state: Vector, noise: Vector) -> Vector:
        """Fixed mixtures, of unit length, of the scaled values and of each angle's sine and cosine."""
        signals: list[Value] = []
        for channel, value in zip(self.channels(), state, strict=False):
            signals += sin_cos(value) if channel.periodic else [clip(value / channel.usual, SATURATION)]
        # The legacy generator, because NumPy promises never to change its stream.
        mixtures = np.random.RandomState(0).normal(size=(self.sensors, len(signals)))
        mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)
        return [
            sum(map(operator.mul, signals, mixture.tolist()), self.sensor_noise * draw)
            for mixture, draw in zip(mixtures, noise, strict=True)
        ]


def build_task(name: str, options: dict[str, Any]) -> Task:
    """The task `"module:Class"` with the user's keyword arguments."""
    task_class = pkgutil.resolve_name(name)
    known = sorted(field.name for field in dataclasses.fields(task_class))
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(
            f"unknown option {', '.join(unknown)}; {task_class.__name__} takes {', '.join(known)}"
        )
    # Tasks are hashed, to share their compiled code.
    return task_class(**{key: tuple(value) if np.ndim(value) else value for key, value in options.items()})
