"""`train`: from a name to a trained agent, and to a run folder if one is asked for."""

import contextlib
import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.common.algorithm import DivergenceError, check_finite_weights
from agents.common.callbacks import ProgressBar
from agents.common.normalised import NormalisedAgent, taking_raw_observations
from agents.recipes.catalogue import get_recipe
from agents.recipes.env_ids import build_or_refuse, check_episodes_end, find_env, in_a_file_name
from agents.recipes.recipe import Recipe
from agents.recipes.user_files import RecipeFile, read_if_file
from agents.runs import files
from agents.runs.folder import Run
from agents.runs.history import History
from agents.runs.origin import Origin, differences, hash_of
from agents.runs.run_log import RunLog
from pendulum_envs.checks import check_number


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C ended a training, and its run folder has all that it had learned."""


def train(
    name: str | Recipe,
    seed: int | None = None,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    until_solved: bool = False,
    checkpoint_seconds: float = 30.0,
    progress_bar: bool = False,
    **overrides: Any,
) -> BaseAlgorithm | NormalisedAgent:
    """Train a recipe for its budget, and return the agent. Its `predict` takes the env's raw observations.

    :param name: an env's id, which stands for its best recipe (`fast-ppo` for an id that is not ours); a key
        of `RECIPES`; a `Recipe`; or yours as "FILE.py:NAME"
    :param seed: for the agent and its env; by default 0, or that of the run that is resumed
    :param out: a run folder to write, with checkpoints, tables and a curve. Ctrl-C then keeps what was
        learned, and raises `KeyboardInterrupt`
    :param resume: go on from the last checkpoint in `out`. Only `total_timesteps` may change
    :param overwrite: replace the run in `out`, once the new one has finished. Until then that trains in
        `out/unfinished-1`, which `resume` and `overwrite` together go on with
    :param until_solved: stop at the first evaluation that is solved
    :param checkpoint_seconds: the time between two checkpoints in `out`
    :param progress_bar: show a bar, and with `out` print the score at the end
    :param overrides: fields of the recipe, such as `total_timesteps` or `env_kwargs={"pole_mass": 0.2}`, or
        settings of its algorithm, as for `make_agent`
    """
    check_number("checkpoint_seconds", checkpoint_seconds, low=0)
    if out is None:
        if resume or overwrite:
            raise ValueError("resume and overwrite need the run folder, as out=")
        recipe = _recipe(read_if_file(name), overrides)
        agent = build_or_refuse(recipe, seed or 0)
        if until_solved:
            _learn(agent, History(recipe, until_solved=True), progress_bar)
        else:  # nobody would see the evaluations
            agent.learn(recipe.total_timesteps, progress_bar=progress_bar)
            check_finite_weights(agent)
        return taking_raw_observations(agent)

    folder = Path(out).expanduser()
    opened = _reopened if resume else _started
    with opened(name, seed, folder, overwrite, overrides) as (run, new_agent):
        log = RunLog(run, checkpoint_seconds, until_solved)
        agent = new_agent or run.resume(log)
        interrupted = train_run(agent, log, progress_bar)
        if progress_bar:
            place = run.folder if interrupted else folder
            print(f"{place}, at {agent.num_timesteps:,} steps: {log.latest_evaluation()}")
        if interrupted:
            raise TrainingInterrupted(_how_to_go_on(run.folder, folder))
    return taking_raw_observations(agent)


def _how_to_go_on(place: Path, folder: Path) -> str:
    if place == folder:
        return "Stopped and saved. The same command with --resume goes on."
    return (
        f"Stopped and saved in {place}. The run in {folder} is as it was. "
        "The same command with both --overwrite and --resume goes on, and then replaces it."
    )


def run_name(name: str | Recipe) -> str:
    """What a run of this recipe is called, in its folder's name and in its figures."""
    if isinstance(name, Recipe):
        return name.algorithm.__name__
    file = RecipeFile.named_by(name)
    return file.name if file else in_a_file_name(name)


def _recipe(name: str | Recipe, overrides: dict[str, Any]) -> Recipe:
    if not isinstance(overrides.get("env_id"), str):
        return get_recipe(name, **overrides)
    recipe = get_recipe(name, **overrides | {"env_id": find_env(overrides["env_id"])})
    check_episodes_end(recipe)
    return recipe


@contextlib.contextmanager
def _started(
    name: str | Recipe, seed: int | None, folder: Path, overwrite: bool, overrides: dict[str, Any]
) -> Iterator[tuple[Run, BaseAlgorithm | None]]:
    """A new run and its agent. Most bad settings fail before anything is written."""
    source = read_if_file(name)  # first, since the user's file may register the env
    recipe = _recipe(source, overrides)
    agent = build_or_refuse(recipe, seed or 0)
    origin = Origin.of(source, RecipeFile.named_by(name))
    with files.locked(folder):
        files.finish_replacing(folder)
        is_taken = bool(files.run_files_in(folder))
        if is_taken and not overwrite:
            raise FileExistsError(
                f"{folder} holds a run's files already; pass --resume, --overwrite or another --out "
                "(in Python: resume=True, overwrite=True or out=)"
            )
        place = files.new_replacement(folder) if is_taken else folder
        try:
            with _training_in(place, folder):
                yield Run.create(place, run_name(name), recipe, seed or 0, origin), agent
        finally:
            _discard_if_empty(place, folder)


@contextlib.contextmanager
def _reopened(
    name: str | Recipe, seed: int | None, folder: Path, overwrite: bool, overrides: dict[str, Any]
) -> Iterator[tuple[Run, BaseAlgorithm | None]]:
    """A run to go on with. Its agent has yet to be loaded."""
    if not folder.is_dir():  # the lock would make it
        raise FileNotFoundError(f"{folder} is not a run folder: it does not exist")
    with files.locked(folder):
        replacement = files.last_replacement(folder) if overwrite else None
        place = replacement or folder
        with _training_in(place, folder):
            run = Run(place)
            _check_is_same_run(run, name, seed, overrides)
            if "total_timesteps" in overrides:
                run.set_budget(overrides["total_timesteps"])
            yield run, None


@contextlib.contextmanager
def _training_in(place: Path, folder: Path) -> Iterator[None]:
    """A run with a `place` of its own replaces the one in `folder`, unless it fails or is stopped."""
    with files.locked(place):
        yield
    if place != folder:
        files.replace_run(folder, place)


def _discard_if_empty(place: Path, folder: Path) -> None:
    """A new run that failed with nothing to show must not stand in the way of the next try."""
    found = files.run_files_in(place)
    if place != folder and files.MODEL not in found:
        shutil.rmtree(place, ignore_errors=True)
    elif found == {files.SETTINGS, files.RECIPE}:
        for name in found:
            (place / name).unlink()


def _check_is_same_run(run: Run, name: str | Recipe, seed: int | None, overrides: dict[str, Any]) -> None:
    """A resume trains the stored recipe, so it refuses whatever asks for another."""
    file = RecipeFile.named_by(name)
    is_gone = file is not None and run.origin.is_file(file) and not file.path.exists()
    source = name if is_gone else read_if_file(name)
    if isinstance(overrides.get("env_id"), str):
        overrides = overrides | {"env_id": find_env(overrides["env_id"])}
    stored = run.recipe.replace(total_timesteps=overrides.get("total_timesteps", run.recipe.total_timesteps))
    if isinstance(source, Recipe) and hash_of(source) != run.origin.recipe_hash:
        asked = get_recipe(source, **overrides)
    else:  # the overrides that the run began with need not be given again
        asked = get_recipe(stored, **overrides)
    changed = differences(asked, stored)
    if isinstance(name, str) and run_name(name) != run.name:
        changed.append("the recipe")
    if seed not in (None, run.seed):
        changed.append("the seed")
    if not changed:
        return
    message = (
        f"{run.folder} is a run of {run.name} with seed {run.seed}, in {run.recipe.env_id}; "
        f"a resume can change only --steps, not {', '.join(changed)}."
    )
    replacement = files.last_replacement(run.folder)
    if replacement:
        message += f" Add --overwrite to go on with {replacement} instead."
    elif file:
        message += f" Name it {run.name} alone to go on as it was."
    raise ValueError(message)


def train_run(agent: BaseAlgorithm, log: RunLog, progress_bar: bool = False) -> bool:
    """Train a run's agent to the end of the budget. Returns whether Ctrl-C ended it early."""
    log.run.open_tensorboard(agent)
    if agent.num_timesteps >= log.recipe.total_timesteps:
        log.init_callback(agent)
        log.save_reports()  # they may have been open elsewhere when the training ended
        return False
    with _stopping_on_ctrl_c(log) as interrupted:
        try:
            _learn(agent, log, progress_bar)
        except DivergenceError:
            log.save_reports()
            raise
    return interrupted.is_set()


def _learn(agent: BaseAlgorithm, history: History, progress_bar: bool) -> None:
    if not progress_bar:
        history.train(agent)
        return
    with contextlib.closing(ProgressBar()) as bar:
        history.train(agent, bar)


@contextlib.contextmanager
def _stopping_on_ctrl_c(log: RunLog) -> Iterator[threading.Event]:
    """The first Ctrl-C stops the training at its next step. A second one does not wait."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield interrupted
        return

    def stop(*_: Any) -> None:
        log.stop = True
        interrupted.set()
        signal.signal(signal.SIGINT, previous_handler)

    previous_handler = signal.signal(signal.SIGINT, stop)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)
