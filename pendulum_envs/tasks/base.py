"""What every task provides, and the arguments that all of them share."""

import copy
import dataclasses
import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from pendulum_envs.checks import check_choice, check_count, check_size
from pendulum_envs.physics.arithmetic import Value, Vector
from pendulum_envs.tasks import goals, observations
from pendulum_envs.tasks.observations import Channel, Reading
from pendulum_envs.tasks.pose import Pose
from pendulum_envs.tasks.rules import POSITIVE, SPREAD, Rule

__all__ = ["Channel", "Pose", "Task"]

MAX_DISCRETE_ACTIONS, MAX_SENSORS, MAX_SUBSTEPS, MAX_DELAY = 2**31, 512, 10_000, 1000
MAX_FRAME_SIDE, MAX_FRAMES = 512, 16
OBSERVING = (
    *("observation", "observation_noise", "encoder_step"),
    *("sensors", "sensor_noise", "frame_size", "frame_stack"),
)
STARTING = ("start_noise", "start_speed_noise", "upright_starts", "upright_noise")
# They change how an agent meets the task, and not what a return is worth.
_LEAVE_RETURNS = (*OBSERVING, *STARTING, "discrete_actions", "action_repeat", "substeps")


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """Its fields are the env's arguments, and its methods are arithmetic (see `physics.arithmetic`).

    A field that has a `Rule`, or that is a number, is a constant: each env has its own, and it can change.
    The other fields are settings, which a batch shares.
    """

    goal_starts: ClassVar[int] = 100  # how many starts "solved" is judged on
    goal_seconds: ClassVar[float | None] = None  # the shortest episode that is judged; None for `duration`
    # Sets of constants that are usually all 0. The engine keeps a faster step for each, without their terms.
    often_zero: ClassVar[tuple[tuple[str, ...], ...]] = ()

    duration: int = 1000  # steps in an episode, before action repeat
    dt: float = 0.01  # seconds a step
    substeps: Value = 1
    starts: str = "hanging"
    start_noise: float = 0.05
    discrete_actions: int | None = None
    action_repeat: int = 1
    action_delay: int = 0
    pushes: float = 0.0
    push_interval: float = 1.0
    observation: str = "angles"
    observation_noise: Value = 0.0
    encoder_step: Value = 0.0
    sensors: int = 0  # if any, they are observed instead of the state
    sensor_noise: float = 0.05
    frame_size: tuple[int, int] | None = None
    frame_stack: int = 2

    # The plant and the reward.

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
    def reward(self, state: Vector) -> Value:
        """For the state after a step. With a second parameter it also gets the action at the motors."""

    @abstractmethod
    def pose(self, state: Vector, action: Vector) -> Pose: ...

    def action_limits(self) -> list[tuple[float, str]]:
        """For each motor, what an action of 1 is and in which unit, as in `[(10.0, "N")]`. Optional."""
        return []

    def terminated(self, state: Vector) -> Value:
        return 0.0

    def pushed(self, state: Vector, link: Value, spin: Value) -> Vector:
        """The state after a push that adds `spin` to a link."""
        return state

    def reward_for(self, state: Vector, action: Vector) -> Value:
        sees_action = len(inspect.signature(self.reward).parameters) > 1
        return self.reward(state, action) if sees_action else self.reward(state)  # type: ignore[call-arg]

    # The observation.

    def observe(self, state: Vector, sensor_noise: Vector) -> list[Reading]:
        """What is measured, before `observation_noise` and `encoder_step`."""
        if self.observation == "pixels":
            return observations.strokes(self.pose(state, [0.0] * self.n_motors), *self.frame_shape[:0:-1])
        readings = list(zip(self.channels(), state, strict=False))
        if self.sensors:
            return observations.sensors(readings, self.sensor_noise, sensor_noise)
        return observations.trig(readings) if self.observation == "trig" else observations.angles(readings)

    def exact_readings(self) -> list[Reading]:
        """What the agent is told exactly, after what is measured."""
        return []

    def observed(self) -> list[Channel]:
        readings = self.observe([0.0] * self.state_size, [0.0] * self.sensors) + self.exact_readings()
        return [channel for channel, _ in readings]

    @property
    def resting_pose(self) -> Pose:
        return self.pose([0.0] * self.state_size, [0.0] * self.n_motors)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """Of a pixel observation: frames, rows and columns."""
        width, height = self.frame_size or ((40, 40) if self.resting_pose.cart is None else (72, 36))
        return self.frame_stack, height, width

    # The goal. Evaluation asks the task as it was in the episode, with `duration` as long as that lasted.

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool | None:
        """Whether an episode that was not terminated met the goal, if there is one. A row a step."""
        return None

    def solved(self, returns: np.ndarray, successes: np.ndarray) -> bool | None:
        """Whether a policy with these episodes solves the task."""
        return goals.mostly(successes)

    def starts_fairly(self, state: np.ndarray) -> bool:
        """Whether the goal means anything from this state."""
        return True

    def trials(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Options for `reset`, a row an episode, if the goal is not judged on the env's own starts."""
        return {}

    def is_as_published(self, original: type["Task"]) -> bool:
        """Whether a return means here what it means in `original` at its defaults."""
        methods = (
            "succeeded",
            "substep",
            "reward",
            "height",
            "terminated",
            "drive",
            "plant",
            "links",
            "off_limits",
        )
        own, published = self.settled(), original().settled()
        return all(
            getattr(type(self), name, None) is getattr(original, name, None) for name in methods
        ) and all(
            getattr(own, name) == value
            for name, value in vars(published).items()
            if name not in _LEAVE_RETURNS
        )

    # The arguments.

    def rules(self) -> dict[str, Rule]:
        periodic = sum(channel.periodic for channel in self.channels())
        size = self.sensors or len(self.channels()) + periodic * (self.observation == "trig")
        measured = Rule(low=0, size=size)
        return {
            "dt": POSITIVE,
            "substeps": Rule(low=1, high=MAX_SUBSTEPS, step=1),
            "start_noise": SPREAD,
            "action_delay": Rule(low=0, high=MAX_DELAY, step=1),
            "pushes": SPREAD,
            "push_interval": POSITIVE,
            "observation_noise": measured,
            "encoder_step": measured,
            "sensor_noise": SPREAD,
        }

    def automatic(self) -> dict[str, Any]:
        """The values in force of the constants that may be None."""
        return {}

    def random_constants(self) -> dict[str, tuple[Value, Value]]:
        """The constants that each episode draws, as in `randomize`, unless they are options of `reset`."""
        return {}

    def ignored_arguments(self) -> dict[str, str]:
        """The arguments that could not take effect, each with the reason."""
        reasons = {}
        if not self.sensors:
            reasons["sensor_noise"] = "it needs sensors; observation_noise is for any observation"
        if self.observation == "pixels":
            reasons |= dict.fromkeys(("observation_noise", "encoder_step"), "pixels are not measured values")
        else:
            reasons |= dict.fromkeys(("frame_size", "frame_stack"), 'it needs observation="pixels"')
        if type(self).pushed is Task.pushed:
            reasons["pushes"] = "this task has no `pushed` method"
        if not self.pushes:
            reasons["push_interval"] = "it needs pushes"
        if self.starts == "anywhere":
            reasons["start_noise"] = 'it is for starts="hanging"'
        return reasons

    def told(self) -> list[Reading]:
        return self.exact_readings()

    def drawn(self) -> dict[str, tuple[Value, Value]]:
        return self.random_constants()

    def idle(self) -> dict[str, str]:
        return self.ignored_arguments()

    def __post_init__(self) -> None:
        check_count("duration", self.duration)
        check_count("action_repeat", self.action_repeat, high=self.duration)
        check_choice("starts", self.starts, ("hanging", "anywhere"))
        check_choice("observation", self.observation, ("angles", "trig", "pixels"))
        check_count("sensors", self.sensors, low=0, high=MAX_SENSORS)
        if self.sensors and self.observation != "angles":
            raise ValueError(
                f'sensors replace the observation, so observation="{self.observation}" cannot be'
            )
        check_count("frame_stack", self.frame_stack, high=MAX_FRAMES)
        if self.frame_size is not None:
            check_size("frame_size", self.frame_size, 16, MAX_FRAME_SIDE)
        if self.discrete_actions is not None:
            most = int(MAX_DISCRETE_ACTIONS ** (1 / self.n_motors))
            check_count("discrete_actions", self.discrete_actions, low=2, high=most)
        for name, rule in self.constants().items():
            rule.check(name, getattr(self, name))

    def constants(self) -> dict[str, Rule]:
        """`rules`, and one for each number that a subclass adds."""
        rules = self.rules()
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            numbers = value if isinstance(value, tuple) else (value,)
            plain = all(isinstance(number, Real) and not isinstance(number, bool) for number in numbers)
            fractional = "float" in str(field.type) or any(isinstance(number, float) for number in numbers)
            if field.init and field.name not in rules and numbers and plain and fractional:
                rules[field.name] = Rule(size=len(value) if isinstance(value, tuple) else None)
        return rules

    def with_values(self, **values: Any) -> Self:
        """A copy with other values, which need not be numbers."""
        if vars(self).keys() - {field.name for field in dataclasses.fields(self) if field.init}:
            return dataclasses.replace(self, **values)  # a subclass has derived attributes, to derive again
        clone = copy.copy(self)
        vars(clone).update(values)
        return clone

    def settled(self) -> Self:
        """With the automatic constants filled in."""
        return self.with_values(**self.automatic())
