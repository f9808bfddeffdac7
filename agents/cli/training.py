"""Training from a terminal: a progress bar, and a Ctrl-C that keeps what was learned."""

import signal
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.common.algorithm import DivergenceError
from agents.common.callbacks import ProgressBar
from agents.training.runs import Run, RunLog


class _StopIgnoredError(Exception):
    pass


class _Progress(ProgressBar):
    """Also ends the training of an algorithm that, like ARS, takes no notice of a callback's False."""

    def __init__(self, log: RunLog) -> None:
        super().__init__()
        self._log, self._asked_to_stop = log, False

    def _on_training_start(self) -> None:
        self.locals = {"total_timesteps": self._log.recipe.total_timesteps}  # algorithms' own locals differ
        super()._on_training_start()

    def _on_step(self) -> bool:
        if self._asked_to_stop:
            raise _StopIgnoredError
        self._asked_to_stop = self._log.stop
        return super()._on_step() and not self._asked_to_stop


def train_run(run: Run, log: RunLog) -> tuple[BaseAlgorithm, bool]:
    """Train to the end of the budget. Returns the agent, and whether Ctrl-C ended it early."""
    agent, interrupted = run.resume(log), False

    def stop_at_next_step(*_: Any) -> None:
        nonlocal interrupted
        log.stop = interrupted = True
        signal.signal(signal.SIGINT, usual)  # a second Ctrl-C does not wait

    if (remaining := run.recipe.total_timesteps - agent.num_timesteps) <= 0:
        log.save_tables(log.tables())  # they may have been open elsewhere when the training ended
        log.save_curve()
        return agent, False
    usual, bar = signal.signal(signal.SIGINT, stop_at_next_step), _Progress(log)
    try:
        agent.learn(remaining, [log, bar], reset_num_timesteps=False)
    except _StopIgnoredError:
        log.on_training_end()
    except DivergenceError:
        log.save_tables(log.tables())
        log.save_curve()
        raise
    finally:
        signal.signal(signal.SIGINT, usual)
        if hasattr(bar, "pbar"):
            bar.pbar.close()
    return agent, interrupted
