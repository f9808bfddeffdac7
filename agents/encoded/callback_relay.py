"""The callback between the agent behind an encoder and the user's own callbacks."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from agents.common.callbacks import EpisodeCallback
from agents.encoded.vec_env import EncodedVecEnv


class LastStepReached(Exception):
    """Ends the inner agent's `learn` between two rollouts, where SB3 lets no callback stop it."""


class CallbackRelay(BaseCallback):
    """Passes the inner agent's events on to callbacks whose model is the `EncodedAgent`.

    So a callback that saves or scores its model gets the encoder too.

    :param make_callback: returns the user's callbacks as one, ready to be called
    :param between_rollouts: is called when the agent holds no samples that it has yet to learn from
    :param env: gives `dones` and `infos`, which not every algorithm tells its callbacks
    :param last_step: the step at which this call of `learn` is to end
    """

    def __init__(
        self,
        make_callback: Callable[[], BaseCallback],
        between_rollouts: Callable[[], None],
        env: EncodedVecEnv,
        last_step: int,
    ) -> None:
        super().__init__()
        self._make_callback = make_callback
        self._between_rollouts = between_rollouts
        self._env = env
        self._last_step = last_step

    def _init_callback(self) -> None:
        self._callback = self._make_callback()

    def _on_training_start(self) -> None:
        self._callback.on_training_start(self.locals | {"total_timesteps": self._last_step}, self.globals)

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._last_step:
            raise LastStepReached
        self._between_rollouts()
        self._callback.on_rollout_start()

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        self._callback.update_locals(locals_)

    def _on_step(self) -> bool:
        if "dones" not in self.locals:
            self._callback.update_locals(self._env.step_locals)
        return self._callback.on_step()

    def _on_rollout_end(self) -> None:
        self._callback.on_rollout_end()

    def _on_training_end(self) -> None:
        self._callback.on_training_end()


class EpisodeCallbackRelay(CallbackRelay, EpisodeCallback):
    """The relay for callbacks that need not see every step."""
