"""The constants that a fit looks for, as one vector in which each is a multiple of its guess."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pendulum_envs import make_model
from pendulum_envs.model import Model
from pendulum_envs.tasks.rigid import RigidTask

# How many times off a guess may be: of a constant such as a mass, and of one that may be 0, such as friction.
REACH, LOOSE_REACH = 10.0, 100.0


class Unknowns:
    def __init__(self, env_id: str, guesses: Mapping[str, Any], known: Mapping[str, Any]) -> None:
        task = make_model(env_id, **guesses, **known).task  # which checks each name and value
        if not isinstance(task, RigidTask):
            raise ValueError(f"{env_id} is no rigid plant with positions and speeds, so it cannot be fitted")
        self.task, self._env_id, self._known, rules = task, env_id, known, task.constants()
        self.names: list[str] = []  # one for each number, such as "link_masses[1]"
        self._places = {}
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
                far = LOOSE_REACH * abs(guess)
                low, high = (guess / REACH, guess * REACH) if rule.positive else (-far, far)
                entries.append((guess, max(low, rule.low), min(high, rule.high)))
        self.guesses, lows, highs = np.array(entries, float).T
        self.bounds = np.sort([lows / self.guesses, highs / self.guesses], axis=0)

    def by_name(self, numbers: np.ndarray) -> dict[str, Any]:
        """As an env's arguments."""
        return {name: rule.value(numbers[place].tolist()) for name, (rule, place) in self._places.items()}

    def model(self, multiples: np.ndarray, **options: Any) -> Model:
        return make_model(
            self._env_id, **{**self._known, **options}, **self.by_name(multiples * self.guesses)
        )

    def at_a_bound(self, multiples: np.ndarray) -> np.ndarray:
        """Other than 0, which a friction may really be."""
        return (np.isclose(multiples, self.bounds, rtol=1e-3) & (self.bounds != 0)).any(axis=0)
