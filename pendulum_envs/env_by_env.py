"""The envs of a batch one by one: `get_attr`, `set_attr` and `call`, as `SyncVectorEnv` has them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pendulum_envs import seeding
from pendulum_envs.interface import SimulatorInterface

_OF_EACH_ENV = ("state", "elapsed", "episode_return")


Envs = Iterable[int]  # the numbers of some envs


class ValueForEachEnv(list):
    """An attribute that the user made up, with a value for each env."""


class EnvByEnv(SimulatorInterface):
    """A mixin for the batch. The methods that end in `_of` work on some of its envs."""

    num_envs: int
    _seeds: np.ndarray  # each env's latest, or -1

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each env.

        :param name: The attribute.
        """
        return self.call(name)

    def set_attr(self, name: str, values: object) -> None:
        """Assign an attribute of each env.

        :param name: The attribute.
        :param values: A list or a tuple has a value for each env. Anything else is one value for all.
        """
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        self.set_attr_of(self._simulator.everyone, name, values)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env, or read an attribute.

        :param name: The method, such as `"push"` or `"render"`, or the attribute.
        :param args: The method's arguments.
        :param kwargs: Its keyword arguments.
        """
        return tuple(self.call_of(self._simulator.everyone, name, *args, **kwargs))

    def call_of(self, envs: Envs, name: str, *args: Any, **kwargs: Any) -> list[Any]:
        """As `call`, for some of the envs.

        :param envs: Their numbers.
        :param name: The method or the attribute.
        :param args: The method's arguments.
        :param kwargs: Its keyword arguments.
        """
        envs = self._checked_envs(envs)
        if name == "push":
            self._check_reset("push")
            self._push_of(envs, *args, **kwargs)
            return [None] * len(envs)
        if name == "render":
            return [self._render(env) for env in envs.tolist()]
        if name == "has_wrapper_attr":
            return [hasattr(self, *args)] * len(envs)
        if name == "get_wrapper_attr":
            return self.get_attr_of(envs, *args)
        if name == "set_wrapper_attr":
            return [self._set_wrapper_attr_of(envs, *args, **kwargs)] * len(envs)
        values = self.get_attr_of(envs, name)
        if callable(getattr(type(self), name, None)):
            raise AttributeError(f"the envs of a native batch cannot {name} one by one; use the batch's own")
        return [value(*args, **kwargs) if callable(value) else value for value in values]

    def get_attr_of(self, envs: Envs, name: str) -> list[Any]:
        """As `get_attr`, for some of the envs.

        :param envs: Their numbers.
        :param name: The attribute.
        """
        simulator = self._simulator
        envs = self._checked_envs(envs)
        if name in simulator.rules or name in _OF_EACH_ENV:
            rows = getattr(self, name)
            return [rows[env] for env in envs] if rows.ndim > 1 else rows[envs].tolist()
        if name == "task":
            return [simulator.task_of(env).settled() for env in envs.tolist()]
        if name == "np_random":  # copies, which `set_attr` takes back
            return [seeding.generator_of(int(stream)) for stream in simulator.streams(envs)]
        if name == "np_random_seed":
            return self._seeds[envs].tolist()
        if name == "unwrapped":
            raise AttributeError(
                "a native batch has no separate envs to unwrap; get or set the attribute itself"
            )
        value = getattr(self, f"single_{name}" if name in ("observation_space", "action_space") else name)
        return [value[env] for env in envs] if isinstance(value, ValueForEachEnv) else [value] * len(envs)

    def set_attr_of(self, envs: Envs, name: str, values: Sequence[Any]) -> None:
        """As `set_attr`, for some of the envs.

        :param envs: Their numbers.
        :param name: The attribute.
        :param values: A value for each of `envs`.
        """
        simulator = self._simulator
        envs = self._checked_envs(envs)
        if len(values) != len(envs):
            raise ValueError(f"{name} needs a value for each of the {len(envs)} envs, got {len(values)}")
        if not len(envs):
            return
        for_all_envs = len(set(envs.tolist())) == self.num_envs
        one_for_all = for_all_envs and all(np.array_equal(value, values[0]) for value in values)
        if name == "state":
            simulator.set_states(envs, simulator.checked_states(values, len(envs)))
        elif name == "np_random":
            simulator.set_streams(envs, seeding.streams_of_each(values))
        elif name in self._arguments and one_for_all:
            SimulatorInterface._assign(self, name, values[0])
        elif name in simulator.rules:
            self._assign_each(name, envs, np.concatenate([self._row(name, value) for value in values]))
        elif hasattr(self, name) and not isinstance(getattr(self, name), ValueForEachEnv):
            if not one_for_all:
                raise ValueError(f"{name} cannot differ between envs: it is a setting of the whole batch")
            setattr(self, name, values[0])
        else:
            self._set_made_up(envs, name, values)

    def _set_made_up(self, envs: np.ndarray, name: str, values: Sequence[Any]) -> None:
        if name not in vars(self):
            self._check_new_attribute(name, values[0])
            vars(self)[name] = ValueForEachEnv([None] * self.num_envs)
        for env, value in zip(envs.tolist(), values, strict=True):
            vars(self)[name][env] = value

    def _set_wrapper_attr_of(self, envs: np.ndarray, name: str, value: Any, *, force: bool = True) -> bool:
        if not force and not hasattr(self, name):
            self._check_spelling(name, value)
            return False
        self.set_attr_of(envs, name, [value] * len(envs))
        return True

    def _row(self, name: str, value: Any) -> np.ndarray:
        rule = self._simulator.rules[name]
        if value is None and rule.automatic:
            return np.full((1, rule.size or 1), np.nan)
        return self._rows(name, value, 1)

    def _push_of(self, envs: np.ndarray, spin: Any, link: int = -1) -> None:
        self._simulator.push(envs, spin, link)

    def _public(self, rows: np.ndarray) -> Any:
        return rows

    def _assign(self, name: str, value: Any) -> None:
        """A constant takes one value for all envs, or one for each along the first axis."""
        rule = self._simulator.rules.get(name)
        shape = np.shape(value)
        if rule and rule.size and shape == (rule.size,) == (self.num_envs,) and rule.size > 1:
            raise ValueError(
                f"with {rule.size} envs, {rule.size} values of {name} could be meant in two ways; "
                "give a row for each env"
            )
        if rule is None or shape in ((), (rule.size,)):
            super()._assign(name, value)
        elif shape[0] != self.num_envs:
            raise ValueError(
                f"{name} needs one value, or one for each of the {self.num_envs} envs; got {shape[0]}"
            )
        else:
            rows = np.reshape(value, (self.num_envs, -1))
            self._assign_each(name, self._simulator.everyone, self._rows(name, rows, self.num_envs))

    def _checked_envs(self, envs: Envs) -> np.ndarray:
        numbers = np.asarray(list(envs) if isinstance(envs, Iterator) else envs)
        if numbers.ndim != 1 or (len(numbers) and numbers.dtype.kind not in "iu"):
            raise TypeError(f"envs must be a list of the envs' numbers, got {envs!r}")
        return self._simulator.everyone[numbers.astype(np.int64)]  # which refuses one out of range
