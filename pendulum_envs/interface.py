"""What the single env and the batch have in common: constants as attributes, and the checks of a reset."""

import dataclasses
import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from pendulum_envs.checks import check_choice
from pendulum_envs.engine.simulator import Simulator
from pendulum_envs.episode_length import episode_limits
from pendulum_envs.rendering.display import Rendering
from pendulum_envs.rendering.pixels import paint
from pendulum_envs.tasks.base import Task
from pendulum_envs.tasks.building import argument_names, build_task, changed_from_default

_SHAPE_THE_SPACES = ("n_links", "observation", "sensors", "discrete_actions", "frame_size", "frame_stack")


def read_only(array: np.ndarray) -> np.ndarray:
    """So that writing into a copy fails, instead of changing nothing."""
    array.flags.writeable = False
    return array


class SimulatorInterface(Rendering):
    """A mixin for an env over a `Simulator`. Each of the task's arguments is an attribute."""

    metadata: dict[str, Any]
    _arguments: frozenset[str] = frozenset()

    def _attach(
        self,
        source: str | type[Task],
        n_envs: int,
        limit: int | None,
        render_mode: str | None,
        options: dict[str, Any],
    ) -> None:
        randomize = options.pop("randomize", None)
        self.render_mode = render_mode
        for name in options.keys() & {"render_overlay", "render_size"}:
            setattr(self, name, options.pop(name))
        task, self._limit = build_task(source, options), limit
        self._simulator = Simulator(task, n_envs, randomize)
        given = changed_from_default(task, options)
        self._simulator.check_takes_effect(task, given)
        if both := [name for name in given if name in self._simulator.ranges]:
            raise ValueError(f"{both[0]} would have no effect: randomize draws it at each reset")
        self._frame_shape = task.frame_shape if task.observation == "pixels" else None
        self._has_reset = False
        self.metadata = dict(self.metadata)
        self._follow_the_task()
        if taken := [name for name in argument_names(task) if hasattr(self, name)]:
            raise TypeError(
                f"{type(task).__name__} cannot have a field {taken[0]}: every env has that attribute"
            )
        self._arguments = frozenset(argument_names(task))

    def _follow_the_task(self) -> None:
        task = self._simulator.task
        self._simulator.limit(*episode_limits(task.duration, task.action_repeat, self._limit))
        self.metadata["render_fps"] = max(1, round(1 / (task.dt * task.action_repeat)))

    # Constants and settings.

    def _public(self, rows: np.ndarray) -> Any:
        """Values with a row for each env, as this kind of env shows them."""
        raise NotImplementedError

    def _assign(self, name: str, value: Any) -> None:
        """One value for all envs."""
        if name in _SHAPE_THE_SPACES:
            raise AttributeError(f"{name} would change the env's spaces; make a new env with it")
        task = self._simulator.task
        if name in ("duration", "action_repeat"):
            changed = dataclasses.replace(task, **{name: value})
            episode_limits(changed.duration, changed.action_repeat, self._limit)
        self._simulator.assign(name, value)
        self._follow_the_task()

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
        if name == "duration":  # `max_episode_steps` may have taken its place
            ticks, calls = episode_limits(task.duration, task.action_repeat, self._limit)
            return min(ticks, calls * task.action_repeat)
        return getattr(task, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._arguments:
            self._assign(name, value)
        elif name == "max_episode_steps":
            raise AttributeError("max_episode_steps is fixed when the env is made; assign duration instead")
        elif self._arguments and not name.startswith("_") and hasattr(self._simulator.task, name):
            raise AttributeError(f"{name} belongs to the task's class, and is not one of its fields")
        else:
            object.__setattr__(self, name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._arguments]

    @property
    def task(self) -> Task:
        """With the constants in force; those of the first env, in a batch."""
        return self._simulator.task_of(0).settled()

    @property
    def task_as_given(self) -> Task:
        """Before anything was drawn, and with None for what is automatic."""
        return self._simulator.task

    @property
    def randomize(self) -> Mapping[str, Any]:
        return MappingProxyType(self._simulator.ranges)

    @randomize.setter
    def randomize(self, ranges: Any) -> None:
        self._simulator.randomize(ranges)

    def _published(self, describe: Any) -> Any:
        return (
            None if self._frame_shape else [describe(channel) for channel in self._simulator.task.observed()]
        )

    @property
    def observation_names(self) -> list[str] | None:
        return self._published(lambda channel: channel.name)

    @property
    def observation_ranges(self) -> np.ndarray | None:
        ranges = self._published(lambda channel: (-channel.usual, channel.usual))
        return ranges and np.array(ranges)

    @property
    def observation_periodic(self) -> np.ndarray | None:
        periodic = self._published(lambda channel: channel.periodic)
        return periodic and np.array(periodic)

    @property
    def observation_units(self) -> list[str] | None:
        return self._published(lambda channel: channel.unit)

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
        """A read-only float64 copy, with a row for each env in a batch. Assign to it as a whole."""
        return self._public(read_only(self._simulator.states(self._simulator.everyone)))

    @state.setter
    def state(self, state: Any) -> None:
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

    def push(self, spin: Any, link: int = -1) -> None:
        """Knock a link, so that it spins `spin` rad/s faster at once. A batch takes one for each env too."""
        self._check_reset("push")
        self._simulator.push(self._simulator.everyone, spin, link)

    def _checked_start(self, envs: np.ndarray, options: Mapping[str, Any]) -> functools.partial[None]:
        """The reset of these envs, to be called once nothing else can fail."""
        simulator, constants = self._simulator, {}
        for name, value in options.items():
            check_choice("a reset option", name, ["state", *simulator.task.random_constants()])
            if name != "state" and value is not None:
                constants[name] = simulator.checked_constant(name, envs, self._rows(name, value, len(envs)))
        state = options.get("state")
        states = None if state is None else simulator.checked_states(state, len(envs))
        return functools.partial(simulator.reset, envs, states, constants)

    def _rows(self, name: str, value: Any, count: int) -> np.ndarray:
        """A constant's numbers for `count` envs: one, one for each link or joint, or a row for each env."""
        size, numbers = self._simulator.rules[name].size or 1, np.asarray(value)
        if numbers.dtype.kind not in "fiu":
            raise TypeError(f"{name} must be numbers, got {value!r}")
        if numbers.shape not in ((), (size,), (count, 1), (count, size)) or not np.isfinite(numbers).all():
            raise ValueError(f"{name} must be finite, {size} for each env; got {value!r}")
        return np.broadcast_to(numbers.astype(float), (count, size))

    def _observed(self, values: np.ndarray) -> np.ndarray:
        """The simulator's observations as users get them."""
        return paint(values, self._frame_shape) if self._frame_shape else values
