"""A task's dynamics and reward as functions of any states and actions, with exact derivatives."""

import functools
import operator
from collections.abc import Mapping
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from pendulum_envs import is_native, namespaced
from pendulum_envs.engine.array_model import ArrayModel
from pendulum_envs.engine.arrays import Library, concrete, is_foreign, library_of
from pendulum_envs.engine.compiled_model import CompiledModel
from pendulum_envs.engine.kernels import level_of
from pendulum_envs.engine.traced_task import live_constants
from pendulum_envs.episode_length import with_default_duration
from pendulum_envs.tasks.base import OBSERVING, STARTING, Task
from pendulum_envs.tasks.building import build_task, changed_from_default, check_takes_effect

Array: TypeAlias = Any  # NumPy's, torch's or JAX's

_OF_EPISODES = (
    *OBSERVING,
    *STARTING,
    "starts",
    "duration",
    "default_duration",
    "max_episode_steps",
    "pushes",
    "push_interval",
    "randomize",
    "render_mode",
    "render_overlay",
    "render_size",
)


def _numbers(value: Any) -> list[Any]:
    """Each number of a constant, in whichever library it is."""
    return list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]


def _parts(value: Any) -> list[Any]:
    """The entries of a list, or else the value itself. An array is not taken apart."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _known(value: Any) -> Any:
    """A constant with its foreign arrays as plain numbers, or None if they are not known yet."""
    parts = [concrete(part) if is_foreign(part) else np.asarray(part) for part in _parts(value)]
    if any(part is None for part in parts):
        return None
    return np.array(parts if isinstance(value, list | tuple) else parts[0]).squeeze()


def model_of(env_id: str, options: Mapping[str, Any]) -> "Model":
    if not is_native(env_id):
        raise ValueError(f"{env_id} is not a pendulum_envs id, so it has no model")
    refused = [name for name in options if name in _OF_EPISODES]
    if refused:
        raise ValueError(
            f"{', '.join(refused)}: a model has states and actions, but no episodes or observations"
        )
    foreign = {name: value for name, value in options.items() if any(map(is_foreign, _parts(value)))}
    plain = {name: value for name, value in options.items() if name not in foreign}
    for name, value in foreign.items():
        numbers = _known(value)
        if numbers is not None:
            plain[name] = numbers
    registered = with_default_duration(gym.spec(namespaced(env_id)).kwargs)
    source = registered.pop("task")
    if "default_duration" in registered:
        registered["duration"] = registered.pop("default_duration")
    task = build_task(source, registered | plain)
    check_takes_effect(task, {*changed_from_default(task, plain), *foreign})
    return Model(task, foreign)


class Model:
    """A task's dynamics and reward, as `make_model` gives them. It cannot be changed.

    A state is the env's `state`, with S values, and an action has A. Both may have any leading axes, which
    broadcast. NumPy arrays take the env's compiled code. Torch tensors and JAX arrays stay in their library,
    so that its gradients work. `state_size`, `action_size` and `dt` are S, A and the seconds of one step.

    :param task: The task, with its constants as plain numbers.
    :param constants: Torch tensors or JAX arrays by name, which replace those constants of `task`.
    """

    def __init__(self, task: Task, constants: Mapping[str, ArrayLike] | None = None) -> None:
        self.task = task
        self._constants = dict(constants or {})
        self.state_size = task.state_size
        self.action_size = task.n_motors
        self.dt = task.dt * task.action_repeat
        self._rules = task.constants()
        self._compiled = CompiledModel(task)
        self._array_models: dict[int, ArrayModel] = {}
        live = live_constants(task) if constants else []
        for name, value in self._constants.items():
            if name not in live or self._rules[name].step == 1:
                raise TypeError(f"{name} must be a plain number: nothing can be differentiated by it")
            if len(_numbers(value)) not in (1, self._rules[name].size):
                raise ValueError(
                    f"{name} takes {self._rules[name].size or 'one'}, got {len(_numbers(value))} numbers"
                )

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_array_models"):  # the last attribute that the constructor sets
            raise AttributeError(f"a model cannot be changed; call make_model again with {name}")
        object.__setattr__(self, name, value)

    def step(self, states: ArrayLike, actions: ArrayLike) -> Array:
        """The next states, of shape (..., S). Refused with `action_delay`.

        :param states: Of shape (..., S).
        :param actions: Of shape (..., A), clipped to [-1, 1] as in the env. With `discrete_actions`,
            integers of shape (...) are the env's actions.
        """
        self._check_no_delay("step")
        library, starts, commands = self._checked(states, actions, time_axes=0)
        trajectory, _ = self._rollout(library, starts, commands[..., None, :])
        return trajectory[..., 0, :]

    def rollout(self, starts: ArrayLike, actions: ArrayLike) -> tuple[Array, Array]:
        """The states and the rewards after each action, of shapes (..., T, S) and (..., T).

        :param starts: The first states, of shape (..., S).
        :param actions: T actions in turn, of shape (..., T, A). With `action_delay` the motors start idle.
        """
        return self._rollout(*self._checked(starts, actions, time_axes=1))

    def linearize(self, states: ArrayLike, actions: ArrayLike) -> tuple[Array, Array]:
        """The derivatives of `step` by the state and by the action, of shapes (..., S, S) and (..., S, A).

        :param states: Of shape (..., S).
        :param actions: Of shape (..., A). At a limit, the slope is the one from inside.
        """
        self._check_no_delay("linearize")
        library, starts, commands = self._checked(states, actions, time_axes=0)
        if library:
            return self._array_model().linearize(library, starts, commands, self._foreign_constants())
        return self._on_rows(self._compiled.linearize, starts, commands)

    def _rollout(self, library: Library | None, starts: Array, actions: Array) -> tuple[Array, Array]:
        repeat = self.task.action_repeat
        delay = self.task.action_delay
        if repeat > 1 or delay:  # an action for each step of the physics
            ticks = np.arange(actions.shape[-2] * repeat) - delay
            arrived = (ticks >= 0)[:, None]
            held = actions[..., np.maximum(ticks, 0) // repeat, :]
            actions = held * (library.array(arrived) if library else arrived)
        if library:
            states, rewards = self._array_model().rollout(library, starts, actions, self._foreign_constants())
        else:
            states, rewards = self._on_rows(self._compiled.rollout, starts, actions)
        if repeat == 1:
            return states, rewards
        each_tick = (rewards[..., tick::repeat] for tick in range(repeat))
        return states[..., repeat - 1 :: repeat, :], functools.reduce(operator.add, each_tick)

    @staticmethod
    def _on_rows(function: Any, states: np.ndarray, actions: np.ndarray) -> tuple[Array, Array]:
        """Call a function of the compiled model, which takes exactly one leading axis."""
        leading = states.shape[:-1]
        count = states.size // states.shape[-1]
        state_rows = states.reshape(count, states.shape[-1])
        action_rows = actions.reshape(count, *actions.shape[len(leading) :])
        first, second = function(
            np.require(state_rows, requirements=["C", "W"]), np.require(action_rows, requirements=["C", "W"])
        )
        return first.reshape(leading + first.shape[1:]), second.reshape(leading + second.shape[1:])

    def _checked(self, states: Array, actions: Array, time_axes: int) -> tuple[Library | None, Array, Array]:
        """In one library and type, with the same leading axes. The library is None for NumPy."""
        states = _stacked(states)
        actions = _stacked(actions)
        given = [states, actions]
        for value in self._constants.values():
            given += _parts(value)
        foreign = [array for array in given if not isinstance(array, np.ndarray) and is_foreign(array)]
        library = library_of(foreign) if foreign else None
        if not (foreign and is_foreign(states)):
            states = _real("states", states)
        if not (foreign and is_foreign(actions)):
            actions = _real("actions", actions)
        if self.task.discrete_actions and "int" in str(actions.dtype):
            actions = self._levels(actions)
        convert = library.array if library else functools.partial(np.asarray, dtype=np.float64)
        return library, *self._broadcast(library, convert(states), convert(actions), time_axes)

    def _broadcast(
        self, library: Library | None, states: Array, actions: Array, time_axes: int
    ) -> tuple[Array, Array]:
        if states.shape[-1:] != (self.state_size,):
            raise ValueError(f"states must have shape (..., {self.state_size}), got {tuple(states.shape)}")
        last_axes = actions.shape[-1 - time_axes :]
        if len(last_axes) <= time_axes or last_axes[-1] != self.action_size or 0 in last_axes:
            wanted = f"(..., {'steps, ' * time_axes}{self.action_size})"
            raise ValueError(f"actions must have shape {wanted}, got {tuple(actions.shape)}")
        leading = (states.shape[:-1], actions.shape[: -1 - time_axes])
        if leading[0] == leading[1]:
            return states, actions
        try:
            shape = np.broadcast_shapes(*leading)
        except ValueError:
            raise ValueError(
                f"the leading axes of the states and the actions do not match: {leading}"
            ) from None
        spread = (library.xp if library else np).broadcast_to
        return spread(states, (*shape, self.state_size)), spread(actions, (*shape, *last_axes))

    def _levels(self, indices: Array) -> Array:
        """The env's discrete actions as shares of the motors' limits."""
        levels = self.task.discrete_actions or 0
        motors = self.action_size
        known = _known(indices)
        if known is not None and not ((known >= 0) & (known < levels**motors)).all():
            raise ValueError(f"integer actions must be in Discrete({levels**motors}), got {indices}")
        library = library_of([indices]).xp if is_foreign(indices) else np
        shares = [level_of.py_func(indices, motor, motors, levels) for motor in range(motors)]
        return library.stack(shares, -1)

    def _check_no_delay(self, method: str) -> None:
        if self.task.action_delay:
            raise ValueError(f"with action_delay, one state does not fix the next: use rollout, not {method}")

    def _foreign_constants(self) -> dict[str, list[Any]]:
        """With a number for each link or joint, also where one was given for all."""
        constants = {}
        for name, value in self._constants.items():
            numbers = _numbers(value)
            constants[name] = numbers * (self._rules[name].size or 1) if len(numbers) == 1 else numbers
        return constants

    def _array_model(self) -> ArrayModel:
        """`substeps` follows the constants as they are now, since an optimiser changes them in place."""
        now = {}
        for name, numbers in self._foreign_constants().items():
            known = _known(numbers)
            if known is not None:
                rule = self._rules[name]
                values = known.reshape(-1)
                # A fit may stray below a friction of 0 and come back, but not below a mass of 0.
                now[name] = rule.value((values if rule.positive else values.clip(rule.low)).tolist())
                rule.check(name, now[name])
        substeps = int(self.task.with_values(**now).settled().substeps)
        if substeps not in self._array_models:
            task = self.task.with_values(substeps=substeps)
            self._array_models[substeps] = ArrayModel(task, tuple(self._constants))
        return self._array_models[substeps]


def _stacked(values: Any) -> Any:
    """A list that holds foreign arrays, as one of them."""
    if not isinstance(values, list | tuple):
        return values
    parts = [_stacked(value) for value in values]
    foreign = [part for part in parts if not isinstance(part, float | int | list) and is_foreign(part)]
    if not foreign:
        return values
    library = library_of(foreign)
    return library.xp.stack([library.array(part) for part in parts])


def _real(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must be real numbers, got {values!r}")
    return array
