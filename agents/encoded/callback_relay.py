"""The callback between a wrapped agent and the user's own callbacks."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from agents.common.callbacks import EpisodeCallback


class Relay(BaseCallback):
    """Passes every event on to a callback whose model is the wrapper, so that it saves and scores all of it.

    :param start: returns that callback, set up
    :param between_rollouts: is called when the agent holds no samples that it has yet to learn from
    :param outcome: returns `dones` and `infos`, which not every algorithm tells its callbacks
    """

    def __init__(
        self,
        start: Callable[[], BaseCallback],
        between_rollouts: Callable[[], None],
        outcome: Callable[[], dict[str, Any]],
    ) -> None:
        super().__init__()
        self._start, self._between_rollouts, self._outcome = start, between_rollouts, outcome

    def _init_callback(self) -> None:
        self._callback = self._start()

    def _on_training_start(self) -> None:
        self._callback.on_training_start(dict(self.locals), self.globals)

    def _on_rollout_start(self) -> None:
        self._between_rollouts()
        self._callback.on_rollout_start()

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        self._callback.update_locals(locals_)

    def _on_step(self) -> bool:
        if "dones" not in self.locals:
            self._callback.update_locals(self._outcome())
        return self._callback.on_step()

    def _on_rollout_end(self) -> None:
        self._callback.on_rollout_end()

    def _on_training_end(self) -> None:
        self._callback.on_training_end()


class EpisodeRelay(Relay, EpisodeCallback):
    """For callbacks that need not see every step."""
