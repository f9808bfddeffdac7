"""Training from a terminal: a progress bar, and a Ctrl-C that keeps what was learned."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated, Any

import typer
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.cli.options import RecipeName, Settings
from agents.cli.parsing import code_folder, find_recipe, parse_settings, recipe_name
from agents.cli.scoring import score
from agents.common.algorithm import DivergenceError
from agents.common.callbacks import ProgressBar
from agents.recipes.catalogue import get_recipe
from agents.recipes.env_ids import build_or_refuse, check_episodes_end, find_env, in_a_file_name, plain_id
from agents.recipes.recipe import Recipe
from agents.runs.folder import Run, locked
from agents.runs.run_log import RunLog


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


def train(
    reference: RecipeName,
    env: Annotated[str | None, typer.Option(metavar="ID", help="Ours, Gymnasium's, or module:Id.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: 0]")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The budget, in all.")] = None,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. [default: runs/RECIPE[-ID]-SEED]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run that is there.")] = False,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Time between checkpoints.")] = 30.0,
) -> None:
    """Train a recipe. Ctrl-C keeps what was learned."""
    name, overrides = recipe_name(reference), parse_settings(settings)
    stem = name if env is None else f"{name}-{in_a_file_name(env)}"
    folder = out or Path("runs") / f"{stem}-{seed or 0}"
    if env is not None and "env_id" in overrides:
        raise ValueError("pass --env or --set env_id, not both")
    if resume and overwrite:
        raise ValueError("pass --resume or --overwrite, not both")
    if steps and "total_timesteps" in overrides:
        raise ValueError("pass --steps or --set total_timesteps, not both")
    if resume:
        Run(folder)  # before the lock, which would make the folder
    else:
        recipe = _new_recipe(reference, env, overrides | ({"total_timesteps": steps} if steps else {}))
        build_or_refuse(recipe, seed or 0)  # most bad settings fail here, before anything is written
    with locked(folder), contextlib.ExitStack() as at_the_end:
        if resume:
            run = _reopen(folder, name, env, seed, steps, overrides)
        else:
            run = Run.create(folder, name, recipe, seed or 0, overwrite, code_folder(reference))
            at_the_end.callback(run.discard_if_empty)
        agent, interrupted = train_run(run, RunLog(run, checkpoint_seconds))
        print(f"{folder}, at {agent.num_timesteps:,} steps: {score(run)}")
    if interrupted:
        print("Stopped and saved. The same command with --resume goes on.")
        raise typer.Exit(130)


def _new_recipe(reference: str, env: str | None, overrides: dict[str, Any]) -> Recipe:
    found = find_recipe(reference)  # first, since the user's file may register the env
    if env is None:
        return get_recipe(found, **overrides)
    recipe = get_recipe(found, env_id=find_env(env), **overrides)
    check_episodes_end(recipe)
    return recipe


def _reopen(
    folder: Path, name: str, env: str | None, seed: int | None, steps: int | None, overrides: dict[str, Any]
) -> Run:
    run = Run(folder)
    other_env = env is not None and plain_id(env) != plain_id(run.recipe.env_id)
    if name != run.name or other_env or seed not in (None, run.seed) or not run.recipe.has(**overrides):
        raise ValueError(
            f"{folder} is a run of {run.name} on {run.recipe.env_id} with seed {run.seed}; "
            "a resume can change only --steps"
        )
    if steps:
        run.set_budget(steps)
    return run
