"""Schedules that run over a whole training, however many calls of `learn` it is made of."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback


class Budgeted(BaseAlgorithm):
    """SB3 ends its schedules with each call of `learn`, so a training in pieces would run at the last rate.

    Here a call with `reset_num_timesteps=False` is one piece of a training of `budget` steps. Any other
    call is a whole training, as in SB3.
    """

    budget: int | None = None  # steps; a recipe sets it
    _schedule_end = 0  # the step at which the schedules end, if that is after the present call

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[int, BaseCallback]:
        self._schedule_end = 0 if reset_num_timesteps else self.budget or 0
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        end = max(total_timesteps, self._schedule_end)
        # A batch of envs can overshoot the end, and a schedule must not see that.
        super()._update_current_progress_remaining(min(num_timesteps, end), end)
