"""An episode is truncated after `max_episode_steps` calls of `step`, or `duration` steps of the physics.

`max_episode_steps` is Gymnasium's, and by default the id's length. A `duration` that is left out sets no
limit. But a repeated action must not make an episode longer, so with `action_repeat` it is the id's length.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from pendulum_envs.checks import check_count

NO_LIMIT = -1  # as Gymnasium spells it


class Registered(int):
    """Files of release 0.2.0 hold an id's length as one of these. Nothing makes new ones."""

    dtype = np.dtype(int)  # or Gymnasium 1.2 does not take it for a whole number


def _limit(steps: int) -> float:
    return math.inf if steps == NO_LIMIT else steps


@dataclass(frozen=True)
class EpisodeLength:
    """What was asked for. Either limit may be `NO_LIMIT`."""

    default: int  # the id's length
    duration: int | None  # None if it was left out
    max_episode_steps: int | None  # None in a single env, to which `gym.make` does not pass it

    def __post_init__(self) -> None:
        check_count("default_duration", self.default)
        for name in ("duration", "max_episode_steps"):
            value = getattr(self, name)
            is_no_limit = isinstance(value, Integral) and value == NO_LIMIT
            if value is not None and not is_no_limit:
                check_count(name, value)

    @classmethod
    def of_release_0_2(cls, duration: int, max_episode_steps: int | None) -> "EpisodeLength":
        """The same episodes as those of an env that release 0.2.0 pickled."""
        calls = NO_LIMIT if max_episode_steps is None else int(max_episode_steps)
        if not isinstance(duration, Registered) or max_episode_steps is None:
            default = calls if isinstance(max_episode_steps, Registered) else int(duration)
            return cls(default, int(duration), calls)
        return cls(int(duration), None if isinstance(max_episode_steps, Registered) else NO_LIMIT, calls)

    @property
    def task_duration(self) -> int:
        """The `duration` of the task, which is always a number of steps."""
        return self.default if self.duration is None or self.duration == NO_LIMIT else self.duration

    @property
    def calls(self) -> float:
        """After how many calls of `step` an episode ends, as far as that is known."""
        return math.inf if self.max_episode_steps is None else _limit(self.max_episode_steps)

    def physics_steps(self, action_repeat: int) -> float:
        """After how many steps of the physics an episode ends."""
        if self.duration is not None:
            return _limit(self.duration)
        return self.default if action_repeat > 1 else math.inf

    def in_force(self, action_repeat: int) -> float:
        """The sooner of the two limits, in steps of the physics."""
        if self.duration is None and self.max_episode_steps is None:
            return self.default
        return min(self.physics_steps(action_repeat), self.calls * action_repeat)

    def check_takes_effect(self, action_repeat: int) -> None:
        """Refuse a limit that the default of the other one would cut short."""
        if self.max_episode_steps is None:
            return
        if self.max_episode_steps == self.default:
            needed = math.ceil(self.task_duration / action_repeat)
            if needed > self.default:
                raise ValueError(
                    f"duration={self.duration} takes {needed} calls of step, but Gymnasium would end the "
                    f"episode after {self.default}; give max_episode_steps={needed} too"
                )
        elif self.duration is None and self.calls * action_repeat > self.physics_steps(action_repeat):
            raise ValueError(
                f"max_episode_steps={self.max_episode_steps} would have no effect: with action_repeat, an "
                f"episode ends after {self.default} steps of the physics; give duration=-1 too"
            )


def with_default_duration(options: dict[str, Any], max_episode_steps: int | None = None) -> dict[str, Any]:
    """A copy of a spec's kwargs. Release 0.2.0 stored `default_duration` as a `Registered` duration."""
    options = dict(options)
    if isinstance(options.get("duration"), Registered):
        options["default_duration"] = int(options.pop("duration"))
        if max_episode_steps is not None and not isinstance(max_episode_steps, Registered):
            options["duration"] = NO_LIMIT  # there, a limit that the user gave lifted the id's
    return options
