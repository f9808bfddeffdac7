"""What values a constant may take. The same rule serves an argument, an assignment and a random range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pendulum_envs.checks import check_choice, check_count, check_number, check_positive
from pendulum_envs.physics.arithmetic import Value, Vector

OneOrEach: TypeAlias = float | Sequence[float]  # one number for all links or joints, or one for each


@dataclass(frozen=True, kw_only=True)
class Rule:
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    step: int = 0  # between its values: 0 for any number, 1 for a count, 2 for a sign
    size: int | None = None  # if it has a value for each link, joint or the like; one number serves for all
    automatic: bool = False  # whether None may stand for a value that follows from the others

    def check(self, name: str, value: Any) -> None:
        if value is None and self.automatic:
            return
        if self.size is not None and isinstance(value, tuple) and len(value) != self.size:
            raise ValueError(f"{name} takes one number or {self.size}, got {len(value)}")
        for number in self.numbers(value):
            if hasattr(number, "graph"):  # a symbol, for numbers that were checked already
                continue
            if self.step == 1:
                check_count(name, number, self.low, self.high)  # type: ignore[arg-type]
            elif self.positive:
                check_positive(name, number)
            else:
                check_number(name, number, self.low, self.high)
            if self.step == 2:
                check_choice(f"each value of {name}", number, (self.low, self.high))

    def numbers(self, value: Any) -> Vector:
        """A value of the constant as a sequence, with a number for each link or joint if it has a size."""
        return [value] if self.size is None else each(value, self.size)

    def value(self, numbers: Vector) -> Any:
        """The reverse of `numbers`."""
        return numbers[0] if self.size is None else tuple(numbers)


POSITIVE = Rule(positive=True)
NOT_NEGATIVE = Rule(low=0)
SPREAD = Rule(low=0, high=100)  # a standard deviation


def each(value: Value, count: int) -> Vector:
    """One number for all, or one each, as one each."""
    return value if isinstance(value, tuple) else (value,) * count
