"""A run folder: one training, which can be stopped at any moment and resumed.

`model.zip` is an ordinary SB3 model. The replay buffer, the normalisation and the tables are further members
of that same archive, so a checkpoint is one file and is replaced in one step.
"""

import contextlib
import io
import json
import pickle
import shutil
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import filelock
import numpy as np
import pandas as pd
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from agents.common.algorithm import check_finite_weights, check_model_file
from agents.common.normalised import taking_raw_observations
from agents.common.storage import FORMAT_VERSION, check_format_version, if_writable, reading, replacing
from agents.evaluation.episodes import check_policy_fits
from agents.recipes.description import describe_recipe, versions
from agents.recipes.recipe import Recipe
from agents.runs.history import History
from agents.runs.migration import without_ignored_options

SETTINGS, RECIPE, MODEL, BEST_MODEL = "run.json", "recipe.pkl", "model.zip", "best_model.zip"
EPISODES, EVALUATIONS, CURVE = "episodes.csv", "evaluations.csv", "learning_curve.png"
_BUFFER, _NORMALISATION, _RETURN = "replay_buffer.pkl", "normalisation.pkl", "return.pkl"
_CURVE_PDF = "learning_curve.pdf"
_FILES = (SETTINGS, RECIPE, BEST_MODEL, EPISODES, EVALUATIONS, CURVE, _CURVE_PDF, MODEL)
_LOCK = "train.lock"
_SUCCESSOR = ".successor"  # the folder of a run that overwrites another, until its first checkpoint


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only one to write in a run folder. The system frees the lock of a process that is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder.resolve() / _LOCK, is_singleton=True).acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(
            f"{folder} is locked: another training is running in it; stop that one, or pass another --out"
        ) from None
    with held:
        yield


class Run:
    def __init__(self, folder: str | Path) -> None:
        """Open an existing run. Like any SB3 model, it can run code: open only runs that you trust."""
        self.folder = Path(folder)
        _take_over(self.folder)
        if not (self.folder / SETTINGS).is_file():
            raise FileNotFoundError(f"{folder} is not a run folder: it has no {SETTINGS}")
        with reading(self.folder / SETTINGS):
            facts = json.loads((self.folder / SETTINGS).read_bytes())
            self.name, self.seed, version = facts["name"], facts["seed"], facts["format_version"]
        check_format_version(version, folder)
        self._code_folder = facts["code_folder"]
        if self._code_folder:  # the recipe may refer to modules beside the user's file
            sys.path.insert(0, self._code_folder)
        with reading(self.folder / RECIPE):
            self.recipe: Recipe = pickle.loads((self.folder / RECIPE).read_bytes())
        if facts["versions"]["pendulum-rl"] == "0.1.0":
            self.recipe = without_ignored_options(self.recipe)

    @classmethod
    def create(
        cls,
        folder: str | Path,
        name: str,
        recipe: Recipe,
        seed: int,
        overwrite: bool = False,
        code_folder: str | None = None,
    ) -> "Run":
        """A run that is there already stays whole until the new one has a checkpoint."""
        folder = Path(folder)
        _take_over(folder)
        if any((folder / file).exists() for file in _FILES):
            if not overwrite:
                raise FileExistsError(
                    f"{folder} holds a run's files already; pass --resume, --overwrite or another --out"
                )
            folder /= _SUCCESSOR
            shutil.rmtree(folder, ignore_errors=True)
        _write_settings(folder, name, recipe, seed, code_folder)
        return cls(folder)

    def discard_if_empty(self) -> None:
        """A new run that failed with nothing to show must not stand in the way of the next try."""
        if self.folder.name == _SUCCESSOR and not (self.folder / MODEL).exists():
            shutil.rmtree(self.folder)
        elif {file for file in _FILES if (self.folder / file).exists()} == {SETTINGS, RECIPE}:
            (self.folder / SETTINGS).unlink()
            (self.folder / RECIPE).unlink()

    def set_budget(self, total_timesteps: int) -> None:
        self.recipe = self.recipe.replace(total_timesteps=total_timesteps)
        _write_settings(self.folder, self.name, self.recipe, self.seed, self._code_folder)

    def load_agent(self, best: bool = False, for_training: bool = False) -> BaseAlgorithm:
        path, env = self.folder / (BEST_MODEL if best else MODEL), self.recipe.make_env()
        if not path.is_file():
            raise FileNotFoundError(f"{self.folder} has no {path.name} yet")
        check_model_file(path, self.recipe.algorithm, self.recipe.settings["policy"])
        agent = self.recipe.algorithm.load(path)
        check_policy_fits(agent, env.observation_space, env.action_space, self.recipe.env_id)
        with zipfile.ZipFile(path) as archive:
            _restore_normalisation(archive, env)
            agent.set_env(env)
        if for_training:
            self._restore_buffer(agent)
            _restore_search_point(agent)
        return agent

    def _restore_buffer(self, agent: Any) -> None:
        """The last checkpoint's. The best model has none of its own."""
        if (self.folder / MODEL).exists():
            with reading(self.folder / MODEL), zipfile.ZipFile(self.folder / MODEL) as archive:
                if _BUFFER in archive.namelist():
                    agent.load_replay_buffer(io.BytesIO(archive.read(_BUFFER)))

    def resume(self, log: History) -> BaseAlgorithm:
        """The agent at the last checkpoint, or a new one if there is none. `log` is filled up to there."""
        for left_by_a_kill in self.folder.glob(".*.partial"):
            left_by_a_kill.unlink()
        shutil.rmtree(self.folder / _SUCCESSOR, ignore_errors=True)
        if not (self.folder / MODEL).exists():
            return self._with_own_board(self.recipe.build(self.seed))
        agent = self._with_own_board(self.load_agent(for_training=True))
        agent.set_random_seed(
            int(np.random.SeedSequence([self.seed, agent.num_timesteps]).generate_state(1)[0])
        )
        for name, rows in ((EPISODES, log.episode_rows), (EVALUATIONS, log.evaluation_rows)):
            table = self._checkpoint_table(name)
            table = table[table["timesteps"] <= agent.num_timesteps].astype(object)
            rows += table.where(table.notna(), None).to_numpy().tolist()
        return agent

    def _with_own_board(self, agent: Any) -> BaseAlgorithm:
        """A folder in `tensorboard_log` for this run alone. SB3 would add to whichever run was the last."""
        if agent.tensorboard_log is None:
            return agent
        if hasattr(agent, "tensorboard_run"):
            formats = ["tensorboard", "stdout"] if agent.verbose else ["tensorboard"]
            agent.set_logger(configure(str(Path(agent.tensorboard_log, agent.tensorboard_run)), formats))
        else:
            agent.set_logger(
                configure_logger(agent.verbose, agent.tensorboard_log, f"{self.name}-{self.seed}")
            )
            agent.tensorboard_run = Path(agent.logger.dir).name  # saved with the model
        return agent

    def _checkpoint_table(self, name: str) -> pd.DataFrame:
        """The first release kept the tables only beside the model."""
        with zipfile.ZipFile(self.folder / MODEL) as archive, reading(self.folder / name):
            source = io.BytesIO(archive.read(name)) if name in archive.namelist() else self.folder / name
            return pd.read_csv(source)

    def best_return(self) -> float:
        """Kept with the best model, which can be newer than the last checkpoint and its tables."""
        path = self.folder / BEST_MODEL
        if not path.exists():
            return -np.inf
        with reading(path), zipfile.ZipFile(path) as archive:
            return pickle.loads(archive.read(_RETURN))

    def save_best(self, agent: BaseAlgorithm, mean_return: float) -> None:
        with if_writable(self.folder / BEST_MODEL):
            _save_agent(self.folder / BEST_MODEL, agent, {_RETURN: pickle.dumps(mean_return)})

    def save_checkpoint(self, agent: BaseAlgorithm, tables: Mapping[str, bytes]) -> None:
        buffer = getattr(agent, "replay_buffer", None)
        members = {} if buffer is None else {_BUFFER: cloudpickle.dumps(buffer)}
        _save_agent(self.folder / MODEL, agent, {**members, **tables})
        if self.folder.name == _SUCCESSOR:
            self.folder = self.folder.parent
            _take_over(self.folder)


def load_run(folder: str | Path, best: bool = False) -> BaseAlgorithm:
    """A run's last agent, or its best, with its env and buffer. Its `predict` takes raw observations."""
    return taking_raw_observations(Run(folder).load_agent(best, for_training=True))


def _save_agent(path: Path, agent: BaseAlgorithm, members: Mapping[str, bytes]) -> None:
    check_finite_weights(agent)
    if normaliser := agent.get_vec_normalize_env():
        members = {**members, _NORMALISATION: cloudpickle.dumps(normaliser)}
    with replacing(path) as file:
        agent.save(file)
        with zipfile.ZipFile(file, "a") as archive:
            for name, content in members.items():
                archive.writestr(name, content)


def _take_over(folder: Path) -> None:
    """Put a successor that has a checkpoint in the old run's place. After a kill, this carries on."""
    successor = folder / _SUCCESSOR
    if not (successor / MODEL).exists():  # it moves last
        return
    with locked(folder):
        if (successor / SETTINGS).exists():  # it moves first, so all that is here is the old run's
            (folder / BEST_MODEL).unlink(missing_ok=True)
            for name in (EPISODES, EVALUATIONS, CURVE, _CURVE_PDF):
                with if_writable(folder / name):
                    (folder / name).unlink(missing_ok=True)
        for name in (SETTINGS, RECIPE, BEST_MODEL, MODEL):
            if (successor / name).exists():
                (successor / name).replace(folder / name)
        shutil.rmtree(successor)


def _write_settings(folder: Path, name: str, recipe: Recipe, seed: int, code_folder: str | None) -> None:
    facts = {"format_version": FORMAT_VERSION, "name": name, "seed": seed, **describe_recipe(recipe)}
    with replacing(folder / RECIPE) as file:
        cloudpickle.dump(recipe, file)
    with replacing(folder / SETTINGS) as file:
        file.write(
            json.dumps(facts | {"code_folder": code_folder, "versions": versions()}, indent=2).encode()
        )


def _restore_normalisation(archive: zipfile.ZipFile, env: VecEnv) -> None:
    if normaliser := unwrap_vec_normalize(env):
        saved = vars(pickle.loads(archive.read(_NORMALISATION)))
        vars(normaliser).update({name: saved[name] for name in ("obs_rms", "ret_rms") if name in saved})


def _restore_search_point(agent: Any) -> None:
    """sb3-contrib's ARS searches around `weights`, which its `load` puts back to their first values."""
    if any(kind.__name__ == "ARS" for kind in type(agent).__mro__):
        agent.weights = th.nn.utils.parameters_to_vector(agent.policy.parameters()).detach()
