"""What the single env and the batch have in common: constants as attributes, and the checks of a reset."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pendulum_envs.checks import check_choice
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.episode_length import EpisodeLength
from pendulum_envs.misspellings import near_match
from pendulum_envs.rendering.display import Rendering
from pendulum_envs.rendering.pixels import paint
from pendulum_envs.tasks import docstrings
from pendulum_envs.tasks.base import Channel, Task
from pendulum_envs.tasks.building import (
    argument_names,
    build_task,
    changed_from_default,
    reassigned,
    task_class_of,
)

_SHAPE_THE_SPACES = ("n_links", "observation", "sensors", "discrete_actions", "frame_size", "frame_stack")
_RENDERING_OPTIONS = ("render_overlay", "render_size")

_HELP = """{introduction}

Each of these is an argument of `gym.make`, shown with its default, and an attribute to read or assign:

{arguments}

`help(type(env.unwrapped))` explains `randomize`, rendering, and the methods and other attributes."""


@functools.lru_cache(maxsize=256)
def _help_for(task_class: type[Task], default_duration: int) -> str:
    arguments = docstrings.list_of_arguments(task_class, {"duration": default_duration})
    return _HELP.format(introduction=docstrings.introduction(task_class), arguments=arguments)


def read_only(array: np.ndarray) -> np.ndarray:
    """So that writing into a copy fails, instead of changing nothing."""
    array.flags.writeable = False
    return array


class SimulatorInterface(Rendering):
    """A mixin for an env over a `Simulator`. Each of the task's arguments is an attribute."""

    metadata: dict[str, Any]
    _arguments: frozenset[str] = frozenset()
    _length: EpisodeLength

    def _attach(
        self,
        source: str | type[Task],
        n_envs: int,
        max_episode_steps: int | None,
        render_mode: str | None,
        options: dict[str, Any],
    ) -> None:
        """Build the task and its simulator. `max_episode_steps` is None if a wrapper counts the calls."""
        randomize = options.pop("randomize", None)
        self.render_mode = render_mode
        for name in options.keys() & set(_RENDERING_OPTIONS):
            setattr(self, name, options.pop(name))

        task_class = task_class_of(source)
        default_duration = options.pop("default_duration", None)
        self._given = frozenset(options)
        duration = options.get("duration")
        if default_duration is None:  # it has no id, so nothing else would end its episodes
            default_duration = task_class.duration
            duration = default_duration if duration is None else duration
        self._length = EpisodeLength(default_duration, duration, max_episode_steps)
        task = build_task(task_class, options | {"duration": self._length.task_duration})
        self._length.check_takes_effect(task.action_repeat)

        self._simulator = Simulator(task, n_envs, randomize)
        changed = changed_from_default(task, options)
        self._simulator.check_takes_effect(task, changed)
        for name in changed:
            if name in self._simulator.ranges:
                raise ValueError(f"{name} would have no effect: randomize draws it at each reset")
        self._frame_shape = task.frame_shape if task.observation == "pixels" else None
        self._has_reset = False
        self.metadata = dict(self.metadata)
        self._follow_the_task()

    def _publish_arguments(self) -> None:
        """The last step of a constructor: from here on, the task's arguments are attributes."""
        task = self._simulator.task
        for name in argument_names(task):
            if hasattr(self, name):
                raise TypeError(
                    f"{type(task).__name__} cannot have a field {name}: every env has that attribute"
                )
        self._arguments = frozenset(argument_names(task))
        self.__doc__ = _help_for(type(task), self._length.default)  # `help` prefers it to the class's

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_limit" in state:
            self._read_release_0_2()
        self.__doc__ = _help_for(type(self._simulator.task), self._length.default)

    def _read_release_0_2(self) -> None:
        """Fill in what an env that was pickled by that release lacks."""
        task = self._simulator.task
        self._length = EpisodeLength.of_release_0_2(task.duration, vars(self).pop("_limit"))
        self._given = frozenset(changed_from_default(task, self._arguments))

    def _follow_the_task(self) -> None:
        task = self._simulator.task
        self._simulator.limit(self._length.physics_steps(task.action_repeat), self._calls_allowed())
        self.metadata["render_fps"] = max(1, round(1 / (task.dt * task.action_repeat)))

    def _calls_allowed(self) -> float:
        """After how many calls of `step` the simulator itself ends an episode."""
        raise NotImplementedError

    # Constants and settings.

    def _public(self, rows: np.ndarray) -> Any:
        """Values with a row for each env, as this kind of env shows them."""
        raise NotImplementedError

    def _assign(self, name: str, value: Any) -> None:
        """One value for all envs."""
        if name in _SHAPE_THE_SPACES:
            raise AttributeError(f"{name} would change the env's spaces; make a new env with it")
        length = self._length
        if name == "duration":
            length = dataclasses.replace(length, duration=value)
            value = length.task_duration
        if name in ("duration", "action_repeat"):
            length.check_takes_effect(reassigned(self._simulator.task, name, value).action_repeat)
        self._simulator.assign(name, value)
        self._length = length
        self._given |= {name}
        self._follow_the_task()

    def _assign_each(self, name: str, envs: np.ndarray, numbers: np.ndarray) -> None:
        """A row of a constant's numbers for each of `envs`."""
        self._simulator.assign_each(name, envs, numbers)
        self._given |= {name}

    def _constant(self, name: str) -> np.ndarray:
        """A number or a row for each env."""
        rule = self._simulator.rules[name]
        rows = self._simulator.constant(name, self._simulator.everyone)
        rows = rows.astype(np.int64) if rule.step == 1 else rows
        return read_only(rows if rule.size else rows[:, 0])

    def __getattr__(self, name: str) -> Any:
        if name not in self._arguments:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in self._simulator.rules:
            return self._public(self._constant(name))
        task = self._simulator.task
        if name == "duration":
            return self._length.in_force(task.action_repeat)
        return getattr(task, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._arguments:
            self._assign(name, value)
            return
        if self._arguments and not name.startswith("_") and name not in vars(self):
            self._check_new_attribute(name, value)
        object.__setattr__(self, name, value)

    def _check_new_attribute(self, name: str, value: Any) -> None:
        """Refuse one that was surely meant to change the env, and would do nothing."""
        if hasattr(type(self), name):
            return
        task = self._simulator.task
        if name in ("max_episode_steps", "default_duration"):
            raise AttributeError(f"{name} is fixed when the env is made; assign duration instead")
        if hasattr(task, name):
            raise AttributeError(f"{name} belongs to the task's class, and is not one of its fields")
        self._check_spelling(name, value)

    def _check_spelling(self, name: str, value: Any) -> None:
        """For a name that the env does not have."""
        if name.startswith("_"):
            return
        arguments = {argument: getattr(self._simulator.task, argument) for argument in self._arguments}
        arguments |= {option: getattr(self, option) for option in ("randomize", *_RENDERING_OPTIONS)}
        meant = near_match(name, value, arguments)
        if meant is not None:
            raise AttributeError(
                f"this env has no {name}; did you mean {meant}? "
                "(An attribute of your own needs a name that is less like it.)"
            )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._arguments]

    @property
    def given_arguments(self) -> frozenset[str]:
        """The names of the task's arguments that were passed to the env, or have been assigned since."""
        return self._given

    @property
    def task(self) -> Task:
        """The task, with the constants in force. In a batch they are those of the first env."""
        return self._simulator.task_of(0).settled()

    @property
    def task_as_given(self) -> Task:
        """The task before any constant was drawn at random, and with None for those that are automatic."""
        return self._simulator.task

    @property
    def randomize(self) -> Mapping[str, tuple[Any, Any]]:
        """The `(low, high)` of each constant that is drawn at every reset. Assign to it as a whole."""
        return MappingProxyType(self._simulator.ranges)

    @randomize.setter
    def randomize(self, ranges: Mapping[str, tuple[Any, Any]] | None) -> None:
        self._simulator.randomize(ranges)

    # What the observations and the actions mean.

    def _for_each_channel(self, describe: Callable[[Channel], Any]) -> list[Any] | None:
        if self._frame_shape:
            return None
        return [describe(channel) for channel in self._simulator.task.observed()]

    @property
    def observation_names(self) -> list[str] | None:
        """The name of each observed value. None for pixels."""
        return self._for_each_channel(lambda channel: channel.name)

    @property
    def observation_units(self) -> list[str] | None:
        """The unit of each observed value: `"1"` for a pure number, `""` if unstated. None for pixels."""
        return self._for_each_channel(lambda channel: channel.unit)

    @property
    def observation_ranges(self) -> np.ndarray | None:
        """A row for each observed value, with the low and high that it seldom exceeds. None for pixels."""
        ranges = self._for_each_channel(lambda channel: (-channel.usual, channel.usual))
        return None if ranges is None else np.array(ranges)

    @property
    def observation_periodic(self) -> np.ndarray | None:
        """Whether each observed value is an angle. None for pixels."""
        periodic = self._for_each_channel(lambda channel: channel.periodic)
        return None if periodic is None else np.array(periodic)

    def _action_limits(self) -> list[tuple[float, str]]:
        task = self._simulator.task
        limits = task.action_limits()
        return limits if len(limits) == task.n_motors else []  # a subclass may have added a motor

    @property
    def action_limits(self) -> np.ndarray | None:
        """What an action of 1 is for each motor, in `action_units`. None if the task does not say."""
        limits = [limit for limit, _ in self._action_limits()]
        return np.array(limits, float) if limits else None

    @property
    def action_units(self) -> list[str] | None:
        """The unit of each of `action_limits`, such as `"N"`, `"N m"` or `"V"`."""
        return [unit for _, unit in self._action_limits()] or None

    # Episodes.

    @property
    def state(self) -> np.ndarray:
        """A read-only float64 copy of the state, with a row for each env in a batch. Assign it as a whole."""
        return self._public(read_only(self._simulator.states(self._simulator.everyone)))

    @state.setter
    def state(self, state: ArrayLike) -> None:
        simulator = self._simulator
        simulator.set_states(simulator.everyone, simulator.checked_states(state, simulator.n_envs))

    @property
    def elapsed(self) -> Any:
        """Steps of `dt` in this episode so far."""
        return self._public(self._simulator.ticks(self._simulator.everyone))

    @property
    def episode_return(self) -> Any:
        """The sum of this episode's rewards so far."""
        return self._public(self._simulator.returns(self._simulator.everyone))

    def push(self, spin: ArrayLike, link: int = -1) -> None:
        """Knock a link with a twist from outside. The other links and the cart recoil.

        :param spin: The rad/s that it adds to the link's speed at once. A batch takes one for each env too.
        :param link: Which link, from 0 at the base. -1 is the last.
        """
        self._check_reset("push")
        self._simulator.push(self._simulator.everyone, spin, link)

    def _checked_start(self, envs: np.ndarray, options: Mapping[str, Any]) -> Callable[[], None]:
        """The reset of these envs, to be called once nothing else can fail."""
        simulator = self._simulator
        constants = {}
        for name, value in options.items():
            check_choice("a reset option", name, ["state", *simulator.task.random_constants()])
            if name != "state" and value is not None:
                constants[name] = simulator.checked_constant(name, envs, self._rows(name, value, len(envs)))
        state = options.get("state")
        states = None if state is None else simulator.checked_states(state, len(envs))
        return functools.partial(simulator.reset, envs, states, constants)

    def _rows(self, name: str, value: Any, count: int) -> np.ndarray:
        """A constant's numbers for `count` envs: one, one for each link or joint, or a row for each env."""
        size = self._simulator.rules[name].size or 1
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "fiu":
            raise TypeError(f"{name} must be numbers, got {value!r}")
        if numbers.shape not in ((), (size,), (count, 1), (count, size)) or not np.isfinite(numbers).all():
            raise ValueError(f"{name} must be finite, {size} for each env; got {value!r}")
        return np.broadcast_to(numbers.astype(float), (count, size))

    def _observed(self, values: np.ndarray) -> np.ndarray:
        """The simulator's observations as users get them."""
        return paint(values, self._frame_shape) if self._frame_shape else values
