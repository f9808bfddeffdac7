"""A task's dynamics and reward as functions of any states and actions, with exact derivatives."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from pendulum_envs import is_native, namespaced
from pendulum_envs.engine.array_model import ArrayModel
from pendulum_envs.engine.arrays import Library, concrete, is_foreign, library_of
from pendulum_envs.engine.compiled_model import CompiledModel
from pendulum_envs.engine.kernels import level_of
from pendulum_envs.engine.traced_task import live_constants
from pendulum_envs.tasks.base import OBSERVING, STARTING, Task
from pendulum_envs.tasks.building import build_task, changed_from_default, check_takes_effect

Array = Any  # NumPy's, torch's or JAX's

_OF_EPISODES = (
    *(*OBSERVING, *STARTING, "starts", "duration", "pushes", "push_interval"),
    *("randomize", "max_episode_steps", "render_mode", "render_overlay", "render_size"),
)


def _numbers(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]


def _parts(value: Any) -> list[Any]:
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
    if refused := [name for name in options if name in _OF_EPISODES]:
        raise ValueError(
            f"{', '.join(refused)}: a model has states and actions, but no episodes or observations"
        )
    foreign = {name: value for name, value in options.items() if any(map(is_foreign, _parts(value)))}
    known = {name: _known(value) for name, value in foreign.items()}
    spec = dict(gym.spec(namespaced(env_id)).kwargs)
    plain = {
        name: value for name, value in {**options, **known}.items() if value is not None or name not in known
    }
    task = build_task(spec.pop("task"), spec | plain)
    check_takes_effect(task, {*changed_from_default(task, plain), *foreign})
    return Model(task, foreign)


class Model:
    """States and actions may have any leading axes, which broadcast. Actions are clipped, as in the env.

    NumPy arrays take the env's compiled code. Torch tensors and JAX arrays stay in their library, as do
    `constants`, which replace those of `task`.
    """

    def __init__(self, task: Task, constants: Mapping[str, Any] | None = None) -> None:
        self.task, self._constants = task, dict(constants or {})
        self.state_size, self.action_size = task.state_size, task.n_motors
        self.dt = task.dt * task.action_repeat
        self._rules, self._compiled = task.constants(), CompiledModel(task)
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
        if hasattr(self, "_array_models"):  # the constructor's last
            raise AttributeError(f"a model cannot be changed; call make_model again with {name}")
        object.__setattr__(self, name, value)

    def step(self, states: Array, actions: Array) -> Array:
        """The next states: (..., S) and (..., A) give (..., S)."""
        self._check_no_delay("step")
        library, states, actions = self._checked(states, actions, time_axes=0)
        return self._rollout(library, states, actions[..., None, :])[0][..., 0, :]

    def rollout(self, starts: Array, actions: Array) -> tuple[Array, Array]:
        """States and rewards after each action: (..., S) and (..., T, A) give (..., T, S) and (..., T)."""
        return self._rollout(*self._checked(starts, actions, time_axes=1))

    def linearize(self, states: Array, actions: Array) -> tuple[Array, Array]:
        """The derivatives of `step` by the state and by the action: (..., S, S) and (..., S, A)."""
        self._check_no_delay("linearize")
        library, states, actions = self._checked(states, actions, time_axes=0)
        if library:
            return self._array_model().linearize(library, states, actions, self._foreign_constants())
        return self._on_rows(self._compiled.linearize, states, actions)

    def _rollout(self, library: Library | None, starts: Array, actions: Array) -> tuple[Array, Array]:
        repeat, delay = self.task.action_repeat, self.task.action_delay
        if repeat > 1 or delay:  # an action for each step of the physics
            ticks = np.arange(actions.shape[-2] * repeat) - delay
            arrived = (ticks >= 0)[:, None]
            actions = actions[..., np.maximum(ticks, 0) // repeat, :] * (
                library.array(arrived) if library else arrived
            )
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
        leading, count = states.shape[:-1], states.size // states.shape[-1]
        rows = (
            np.require(a.reshape(count, *a.shape[len(leading) :]), requirements=["C", "W"])
            for a in (states, actions)
        )
        first, second = function(*rows)
        return first.reshape(leading + first.shape[1:]), second.reshape(leading + second.shape[1:])

    def _checked(self, states: Array, actions: Array, time_axes: int) -> tuple[Library | None, Array, Array]:
        """In one library and type, with the same leading axes."""
        states, actions = _stacked(states), _stacked(actions)
        given = (states, actions, *(part for value in self._constants.values() for part in _parts(value)))
        foreign = [array for array in given if not isinstance(array, np.ndarray) and is_foreign(array)]
        library = library_of(foreign) if foreign else None
        states, actions = (
            array if foreign and is_foreign(array) else _real(name, array)
            for name, array in (("states", states), ("actions", actions))
        )
        if self.task.discrete_actions and "int" in str(actions.dtype):
            actions = self._levels(actions)
        convert = library.array if library else functools.partial(np.asarray, dtype=np.float64)
        states, actions = convert(states), convert(actions)
        if states.shape[-1:] != (self.state_size,):
            raise ValueError(f"states must have shape (..., {self.state_size}), got {tuple(states.shape)}")
        own_axes = actions.shape[-1 - time_axes :]
        if len(own_axes) <= time_axes or own_axes[-1] != self.action_size or 0 in own_axes:
            wanted = f"(..., {'steps, ' * time_axes}{self.action_size})"
            raise ValueError(f"actions must have shape {wanted}, got {tuple(actions.shape)}")
        leading = states.shape[:-1], actions.shape[: -1 - time_axes]
        if leading[0] == leading[1]:
            return library, states, actions
        try:
            shape = np.broadcast_shapes(*leading)
        except ValueError:
            raise ValueError(
                f"the leading axes of the states and the actions do not match: {leading}"
            ) from None
        spread = (library.xp if library else np).broadcast_to
        return library, spread(states, (*shape, self.state_size)), spread(actions, (*shape, *own_axes))

    def _levels(self, indices: Array) -> Array:
        """Integers are the env's discrete actions."""
        levels, motors = self.task.discrete_actions or 0, self.action_size
        known = _known(indices)
        if known is not None and not ((known >= 0) & (known < levels**motors)).all():
            raise ValueError(f"integer actions must be in Discrete({levels**motors}), got {indices}")
        library = library_of([indices]).xp if is_foreign(indices) else np
        return library.stack(
            [level_of.py_func(indices, motor, motors, levels) for motor in range(motors)], -1
        )

    def _check_no_delay(self, method: str) -> None:
        if self.task.action_delay:
            raise ValueError(f"with action_delay, one state does not fix the next: use rollout, not {method}")

    def _foreign_constants(self) -> dict[str, list[Any]]:
        numbers = {name: _numbers(value) for name, value in self._constants.items()}
        return {name: own * ((self._rules[name].size or 1) // len(own)) for name, own in numbers.items()}

    def _array_model(self) -> ArrayModel:
        """`substeps` follows the constants as they are now, since an optimiser changes them in place."""
        now = {}
        for name, numbers in self._foreign_constants().items():
            if (known := _known(numbers)) is not None:
                rule, values = self._rules[name], known.reshape(-1)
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
    if not isinstance(values, list | tuple) or not (parts := list(map(_stacked, values))):
        return values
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
