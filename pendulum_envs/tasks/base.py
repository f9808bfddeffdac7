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
from pendulum_envs.tasks.rules import POSITIVE, SPREAD, OneOrEach, Rule

__all__ = ["Channel", "Pose", "Task"]

MAX_DISCRETE_ACTIONS = 2**31
MAX_SENSORS = 512
MAX_SUBSTEPS = 10_000
MAX_DELAY = 1000
MAX_FRAME_SIDE = 512
MAX_FRAMES = 16
OBSERVING = (
    "observation",
    "observation_noise",
    "encoder_step",
    "sensors",
    "sensor_noise",
    "frame_size",
    "frame_stack",
)
STARTING = ("start_noise", "start_speed_noise", "upright_starts", "upright_noise")
# They change how an agent meets the task, and not what a return is worth.
_LEAVE_RETURNS = (*OBSERVING, *STARTING, "discrete_actions", "action_repeat", "substeps")
# A subclass that replaces one of these methods has returns of its own.
_DECIDE_RETURNS = (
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


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """The dynamics, start, reward and picture of an env. Subclass it, and give it an id with `register_task`.

    Its fields are the env's arguments, and its methods are arithmetic (see `physics.arithmetic`). A field
    that has a `Rule`, or that holds floats, is a constant: each env of a batch has its own, and it can be
    assigned or drawn at random. The other fields are settings, which a batch shares.

    :param duration: Steps of `dt` after which an episode ends, unless `max_episode_steps` ends it sooner.
        Left out, it sets no limit, except that with `action_repeat` it is the id's length. Give an env -1
        for no limit even then.
    :param dt: Seconds a step. An episode keeps its number of steps.
    :param substeps: How often `substep` is called in a step, at most 10,000.
    :param starts: `"hanging"`, or `"anywhere"` if the task's `start` provides for it.
    :param start_noise: The standard deviation in rad of each angle at a start from hanging.
    :param discrete_actions: With `n`, each motor has `n` evenly spaced levels, and the action space is
        `Discrete(n**motors)` with the first motor as the highest digit. None gives `Box(-1, 1)`.
    :param action_repeat: Holds each action for this many steps, and sums their rewards.
    :param action_delay: Steps of `dt` before an action reaches the motor, at most 1,000. The motor is idle
        until the first one does.
    :param pushes: The standard deviation in rad/s of random pushes, each on a random link.
    :param push_interval: The mean seconds between those pushes. There is at most one a step.
    :param observation: `"angles"` for the values themselves, `"trig"` to replace each angle by its cosine
        and sine, or `"pixels"` for grey frames.
    :param observation_noise: The standard deviation of fresh normal noise on the observed values, in their
        units. One number for all, or one each. It changes neither the state nor the reward.
    :param encoder_step: After that noise, each observed value is rounded to a multiple of this. One number
        for all, or one each; 0 for no rounding.
    :param sensors: Observe this many fixed random mixtures of the values instead of the values, at most 512.
    :param sensor_noise: The standard deviation of each sensor's noise.
    :param frame_size: The width and height of pixel observations, each from 16 to 512. None is (72, 36)
        with a cart, and else (40, 40).
    :param frame_stack: How many of the latest frames a pixel observation holds, oldest first. At most 16.
    """

    goal_starts: ClassVar[int] = 100  # how many starts "solved" is judged on
    goal_seconds: ClassVar[float | None] = None  # the shortest episode that is judged; None for `duration`
    # Sets of constants that are usually all 0. The engine keeps a faster step for each, without their terms.
    often_zero: ClassVar[tuple[tuple[str, ...], ...]] = ()

    duration: int = 1000
    dt: float = 0.01
    substeps: int = 1
    starts: str = "hanging"
    start_noise: float = 0.05
    discrete_actions: int | None = None
    action_repeat: int = 1
    action_delay: int = 0
    pushes: float = 0.0
    push_interval: float = 1.0
    observation: str = "angles"
    observation_noise: OneOrEach = 0.0
    encoder_step: OneOrEach = 0.0
    sensors: int = 0
    sensor_noise: float = 0.05
    frame_size: tuple[int, int] | None = None
    frame_stack: int = 2

    # The plant and the reward.

    @property
    @abstractmethod
    def n_motors(self) -> int:
        """How many values an action has."""

    @property
    @abstractmethod
    def state_size(self) -> int:
        """How many values the state has."""

    @property
    @abstractmethod
    def n_start_noises(self) -> int:
        """How many random numbers `start` takes."""

    @abstractmethod
    def channels(self) -> list[Channel]:
        """A `Channel` for each of the state's leading values, which are observed."""

    @abstractmethod
    def start(self, noise: Vector) -> Vector:
        """The first state of an episode.

        :param noise: `n_start_noises` standard normal numbers.
        """

    @abstractmethod
    def substep(self, state: Vector, action: Vector) -> Vector:
        """The state `dt / substeps` seconds later.

        :param state: The state now.
        :param action: What has reached each motor, in [-1, 1].
        """

    @abstractmethod
    def height(self, state: Vector) -> Value:
        """The tip's height, for `info["height"]`.

        :param state: The state.
        """

    @abstractmethod
    def reward(self, state: Vector) -> Value:
        """The reward of a step. With a second parameter, it also gets the action that reached the motors.

        :param state: The state after the step.
        """

    @abstractmethod
    def pose(self, state: Vector, action: Vector) -> Pose:
        """What to draw.

        :param state: The state.
        :param action: What last reached each motor, in [-1, 1].
        """

    def action_limits(self) -> list[tuple[float, str]]:
        """For each motor, what an action of 1 is and in which unit, as in `[(10.0, "N")]`. Optional."""
        return []

    def terminated(self, state: Vector) -> Value:
        """Whether the episode ends here. By default, never.

        :param state: The state after a step.
        """
        return 0.0

    def pushed(self, state: Vector, link: Value, spin: Value) -> Vector:
        """The state after a push. A task without this method cannot be pushed.

        :param state: The state before the push.
        :param link: The number of the link that is pushed, from 0.
        :param spin: The rad/s that the push adds to that link.
        """
        return state

    def reward_for(self, state: Vector, action: Vector) -> Value:
        """`reward`, whether or not that takes the action.

        :param state: The state after a step.
        :param action: What reached each motor.
        """
        sees_action = len(inspect.signature(self.reward).parameters) > 1
        return self.reward(state, action) if sees_action else self.reward(state)  # type: ignore[call-arg]

    # The observation.

    def observe(self, state: Vector, sensor_noise: Vector) -> list[Reading]:
        """Each measured value with its channel, before `observation_noise` and `encoder_step`.

        :param state: The state.
        :param sensor_noise: A standard normal number for each of the `sensors`.
        """
        if self.observation == "pixels":
            _, height, width = self.frame_shape
            return observations.strokes(self.pose(state, [0.0] * self.n_motors), width, height)
        readings = list(zip(self.channels(), state, strict=False))
        if self.sensors:
            return observations.sensors(readings, self.sensor_noise, sensor_noise)
        return observations.trig(readings) if self.observation == "trig" else observations.angles(readings)

    def exact_readings(self) -> list[Reading]:
        """Values such as a goal, which follow the measured ones in the observation and get no noise."""
        return []

    def observed(self) -> list[Channel]:
        """The channel of each value of the observation."""
        readings = self.observe([0.0] * self.state_size, [0.0] * self.sensors) + self.exact_readings()
        return [channel for channel, _ in readings]

    @property
    def resting_pose(self) -> Pose:
        """The pose of a state of zeros, which shows what parts the plant has."""
        return self.pose([0.0] * self.state_size, [0.0] * self.n_motors)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """The shape of a pixel observation: frames, rows and columns."""
        width, height = self.frame_size or ((40, 40) if self.resting_pose.cart is None else (72, 36))
        return self.frame_stack, height, width

    # The goal. Evaluation asks the task as it was in the episode, with `duration` as long as that lasted.

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool | None:
        """Whether an episode that was not terminated met the goal. None if the task has no goal.

        :param episode_return: The sum of its rewards.
        :param states: Its states, a row for each call of `step`.
        """
        return None

    def solved(self, returns: np.ndarray, successes: np.ndarray) -> bool | None:
        """Whether a policy solves the task. By default, 90% of its episodes must succeed.

        :param returns: The return of each of its episodes.
        :param successes: Whether each of them `succeeded`.
        """
        return goals.mostly(successes)

    def starts_fairly(self, state: np.ndarray) -> bool:
        """Whether an episode may be judged. One that starts at the top, say, shows no swing-up.

        :param state: Its first state.
        """
        return True

    def trials(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Options for `reset`, with a row for each episode, if the goal is not judged on the env's starts.

        :param count: How many episodes are played.
        :param rng: For any noise in their starts.
        """
        return {}

    def is_as_published(self, original: type["Task"]) -> bool:
        """Whether a return means the same here as in another task at its defaults.

        :param original: The class of that task.
        """
        for name in _DECIDE_RETURNS:
            if getattr(type(self), name, None) is not getattr(original, name, None):
                return False
        in_force = self.settled()
        published = vars(original().settled())
        compared = [name for name in published if name not in _LEAVE_RETURNS]
        return all(getattr(in_force, name) == published[name] for name in compared)

    # The arguments.

    def rules(self) -> dict[str, Rule]:
        """What values each constant may take."""
        n_values = len(self.channels())
        if self.observation == "trig":  # each angle is two values
            n_values += sum(channel.periodic for channel in self.channels())
        measured = Rule(low=0, size=self.sensors or n_values)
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
        """The rule of every constant: `rules`, and one for each field of floats that has none there."""
        rules = self.rules()
        for field in dataclasses.fields(self):
            if not field.init or field.name in rules:
                continue
            value = getattr(self, field.name)
            numbers = value if isinstance(value, tuple) else (value,)
            are_numbers = all(isinstance(number, Real) and not isinstance(number, bool) for number in numbers)
            are_floats = "float" in str(field.type) or any(isinstance(number, float) for number in numbers)
            if numbers and are_numbers and are_floats:
                rules[field.name] = Rule(size=len(value) if isinstance(value, tuple) else None)
        return rules

    def with_values(self, **values: Any) -> Self:
        """A copy with other values.

        :param values: The new values by field. They may be the engine's symbols, and may go unchecked.
        """
        if vars(self).keys() - {field.name for field in dataclasses.fields(self) if field.init}:
            return dataclasses.replace(self, **values)  # a subclass has derived attributes, to derive again
        clone = copy.copy(self)
        vars(clone).update(values)
        return clone

    def settled(self) -> Self:
        """A copy with the automatic constants filled in."""
        return self.with_values(**self.automatic())
