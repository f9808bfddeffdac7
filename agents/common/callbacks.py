"""Callbacks that need not see every step, and so leave episodes compiled."""

from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    ConvertCallback,
    ProgressBarCallback,
)
from stable_baselines3.common.type_aliases import MaybeCallback


class EpisodeCallback(BaseCallback):
    """Subclass this to promise that `_on_step` may be skipped on steps where no episode ends.

    Our agents then go on playing their episodes in compiled code.

    :param verbose: as for SB3's `BaseCallback`
    """


class ProgressBar(EpisodeCallback, ProgressBarCallback):
    """SB3's bar, moved by the model's count of steps instead of by its own calls."""

    def _on_training_start(self) -> None:
        self.locals = {"total_timesteps": self.model._total_timesteps}  # algorithms' own locals differ
        super()._on_training_start()
        self._shown = self.num_timesteps

    def _on_step(self) -> bool:
        self.pbar.update(self.model.num_timesteps - self._shown)
        self._shown = self.model.num_timesteps
        return True

    def _on_rollout_end(self) -> None:
        self._on_step()

    def _on_training_end(self) -> None:
        self._on_step()
        super()._on_training_end()

    def close(self) -> None:
        """Give the terminal back, also after an error."""
        if hasattr(self, "pbar"):
            self.pbar.close()


def listed(callback: MaybeCallback) -> list[BaseCallback]:
    """Whatever `learn` takes as its callback, as a list of callbacks."""
    if callback is None:
        return []
    given = callback if isinstance(callback, list) else [callback]
    return [each if isinstance(each, BaseCallback) else ConvertCallback(each) for each in given]


def needs_every_step(callback: BaseCallback) -> bool:
    """Whether it, or one that it holds, is no `EpisodeCallback`."""
    if type(callback) is CallbackList:
        return any(map(needs_every_step, callback.callbacks))
    return not isinstance(callback, EpisodeCallback)
