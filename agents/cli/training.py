"""Training from a terminal: a progress bar, and a Ctrl-C that keeps what was learned."""

import signal
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.common.algorithm import DivergenceError
from agents.common.callbacks import ProgressBar
from agents.training.runs import Run, RunLog


def train_run(run: Run, log: RunLog) -> tuple[BaseAlgorithm, bool]:
    """Train to the end of the budget. Returns the agent, and whether Ctrl-C ended it early."""
    agent, interrupted = run.resume(log), False

    def stop_at_next_step(*_: Any) -> None:
        nonlocal interrupted
        log.stop = interrupted = True
        signal.signal(signal.SIGINT, usual)  # a second Ctrl-C does not wait

    if (remaining := run.recipe.total_timesteps - agent.num_timesteps) > 0:
        usual, bar = signal.signal(signal.SIGINT, stop_at_next_step), ProgressBar()
        try:
            agent.learn(remaining, [bar, log], reset_num_timesteps=False)
        except DivergenceError:
            log.save_tables()
            log.save_curve()
            raise
        finally:
            signal.signal(signal.SIGINT, usual)
            if hasattr(bar, "pbar"):
                bar.pbar.close()
    return agent, interrupted
