"""Callbacks that need not see every step, and so leave episodes compiled."""

from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    ConvertCallback,
    ProgressBarCallback,
)
from stable_baselines3.common.type_aliases import MaybeCallback


class EpisodeCallback(BaseCallback):
    """Subclass this to promise that `_on_step` may be skipped on steps where no episode ends."""


class ProgressBar(EpisodeCallback, ProgressBarCallback):
    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._shown = self.num_timesteps

    def _on_step(self) -> bool:
        self.pbar.update(self.num_timesteps - self._shown)
        self._shown = self.num_timesteps
        return True


def listed(callback: MaybeCallback) -> list[BaseCallback]:
    """Whatever `learn` takes as its callback."""
    given = [] if callback is None else callback if isinstance(callback, list) else [callback]
    return [each if isinstance(each, BaseCallback) else ConvertCallback(each) for each in given]


def needs_every_step(callback: BaseCallback) -> bool:
    if type(callback) is CallbackList:
        return any(map(needs_every_step, callback.callbacks))
    return not isinstance(callback, EpisodeCallback)
