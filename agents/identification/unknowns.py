"""The constants that a fit looks for, as one vector in which each is a multiple of its guess."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pendulum_envs import make_model
from pendulum_envs.model import Model
from pendulum_envs.tasks.rigid import RigidTask

REACH = 10.0  # how many times off the guess of a positive constant, such as a mass, may be
LOOSE_REACH = 100.0  # the same for a constant that may be 0, such as a friction


class Unknowns:
    """The numbers to be fitted, with their `names`, `guesses` and `bounds`.

    :param env_id: the env whose constants they are
    :param guesses: a rough value for each constant to fit
    :param known: the env's other arguments
    """

    def __init__(self, env_id: str, guesses: Mapping[str, Any], known: Mapping[str, Any]) -> None:
        task = make_model(env_id, **guesses, **known).task  # which checks each name and value
        if not isinstance(task, RigidTask):
            raise ValueError(f"{env_id} is no rigid plant with positions and speeds, so it cannot be fitted")
        self.task = task
        self._env_id = env_id
        self._known = known
        rules = task.constants()
        self.names: list[str] = []  # one for each number, such as "link_masses[1]"
        self._places = {}  # for each constant, its rule and its slice of the vector
        entries: list[tuple[float, float, float]] = []  # each guess, and the ends of its search
        for name in guesses:
            if name not in rules or rules[name].step or name == "dt":
                raise ValueError(f"{name} cannot be fitted; give it as a keyword argument instead")
            rule = rules[name]
            self._places[name] = rule, slice(len(entries), len(entries) + (rule.size or 1))
            for index, guess in enumerate(rule.numbers(getattr(task, name))):
                self.names.append(f"{name}[{index}]" if rule.size else name)
                if not guess:
                    raise ValueError(f"the guess for {self.names[-1]} must give its rough size, not {guess}")
                if rule.positive:
                    low = guess / REACH
                    high = guess * REACH
                else:
                    high = LOOSE_REACH * abs(guess)
                    low = -high
                entries.append((guess, max(low, rule.low), min(high, rule.high)))
        self.guesses, lows, highs = np.array(entries, float).T
        self.bounds = np.sort([lows / self.guesses, highs / self.guesses], axis=0)

    def by_name(self, numbers: np.ndarray) -> dict[str, Any]:
        """The vector as an env's arguments."""
        return {name: rule.value(numbers[place].tolist()) for name, (rule, place) in self._places.items()}

    def model(self, multiples: np.ndarray, **options: Any) -> Model:
        """The env's model with these multiples of the guesses. `options` override the known arguments."""
        arguments = {**self._known, **options}
        constants = self.by_name(multiples * self.guesses)
        return make_model(self._env_id, **arguments, **constants)

    def at_a_bound(self, multiples: np.ndarray) -> np.ndarray:
        """Which numbers lie at an end of their search, other than 0, which a friction may really be."""
        return (np.isclose(multiples, self.bounds, rtol=1e-3) & (self.bounds != 0)).any(axis=0)
