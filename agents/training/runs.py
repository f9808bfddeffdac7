"""A run folder: one training, which can be stopped at any moment and resumed.

`model.zip` is an ordinary SB3 model. The replay buffer and the normalisation are further members of that
same archive, so a checkpoint is one file and is replaced in one step.
"""

import io
import json
import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from agents.common.algorithm import check_finite_weights, check_model_file
from agents.common.storage import FORMAT_VERSION, check_format_version, reading, replacing
from agents.recipe import Recipe
from agents.training.describe import describe_recipe, versions
from agents.training.episodes import check_policy_fits
from agents.training.evaluation import Episodes
from agents.training.figures import save_learning_curve
from agents.training.history import History

SETTINGS, RECIPE, MODEL, BEST_MODEL = "run.json", "recipe.pkl", "model.zip", "best_model.zip"
EPISODES, EVALUATIONS, CURVE = "episodes.csv", "evaluations.csv", "learning_curve.png"
_BUFFER, _NORMALISATION, _RETURN = "replay_buffer.pkl", "normalisation.pkl", "return.pkl"


class Run:
    def __init__(self, folder: str | Path) -> None:
        """Open an existing run. Like any SB3 model, it can run code: open only runs that you trust."""
        self.folder = Path(folder)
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
        folder = Path(folder)
        recipe.build(seed)  # bad settings fail here, before anything is removed
        own = [folder / file for file in (SETTINGS, RECIPE, MODEL, BEST_MODEL, EPISODES, EVALUATIONS, CURVE)]
        if not overwrite and any(path.exists() for path in own):
            raise FileExistsError(
                f"{folder} holds a run's files already; pass --resume, --overwrite or another --out"
            )
        for path in own:
            path.unlink(missing_ok=True)
        _write_settings(folder, name, recipe, seed, code_folder)
        return cls(folder)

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
            if for_training and _BUFFER in archive.namelist():
                agent.load_replay_buffer(io.BytesIO(archive.read(_BUFFER)))  # type: ignore[attr-defined]
        return agent

    def resume(self, log: "RunLog") -> BaseAlgorithm:
        """The agent at the last checkpoint, or a new one if there is none. `log` is filled up to there."""
        for left_by_a_kill in self.folder.glob(".*.partial"):
            left_by_a_kill.unlink()
        if not (self.folder / MODEL).exists():
            return self.recipe.build(self.seed)
        agent = self.load_agent(for_training=True)
        agent.set_random_seed(
            int(np.random.SeedSequence([self.seed, agent.num_timesteps]).generate_state(1)[0])
        )
        for name, rows in ((EPISODES, log.episode_rows), (EVALUATIONS, log.evaluation_rows)):
            with reading(self.folder / name):
                table = pd.read_csv(self.folder / name)
                rows += map(list, table[table["timesteps"] <= agent.num_timesteps].itertuples(index=False))
        return agent

    def best_return(self) -> float:
        """Kept with the best model, which can be newer than the last checkpoint and its tables."""
        path = self.folder / BEST_MODEL
        if not path.exists():
            return -np.inf
        with reading(path), zipfile.ZipFile(path) as archive:
            return pickle.loads(archive.read(_RETURN))

    def save_agent(self, agent: BaseAlgorithm, best_return: float | None = None) -> None:
        """As the checkpoint, or with its return as the best model."""
        best = best_return is not None
        check_finite_weights(agent)
        extras: dict[str, Any] = {_NORMALISATION: agent.get_vec_normalize_env(), _RETURN: best_return}
        if not best:
            extras[_BUFFER] = getattr(agent, "replay_buffer", None)
        with replacing(self.folder / (BEST_MODEL if best else MODEL)) as file:
            agent.save(file)
            with zipfile.ZipFile(file, "a") as archive:
                for name, extra in extras.items():
                    if extra is not None:
                        archive.writestr(name, cloudpickle.dumps(extra))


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


class RunLog(History):
    """Writes a run's checkpoints, tables and curve."""

    def __init__(self, run: Run, checkpoint_seconds: float = 30.0, until_solved: bool = False) -> None:
        super().__init__(run.recipe)
        self.run, self._checkpoint_seconds, self._until_solved = run, checkpoint_seconds, until_solved

    def on_evaluation(self, episodes: Episodes) -> None:
        last = self.evaluations.iloc[-1]
        if last["return"] >= self.run.best_return():
            self.run.save_agent(self.model, best_return=float(last["return"]))
        self.stop |= self._until_solved and bool(last["solved"])

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._saved_at = self.seconds

    def _on_step(self) -> bool:
        going = super()._on_step()
        if self.seconds - self._saved_at >= self._checkpoint_seconds:
            self._checkpoint()
        return going

    def _on_training_end(self) -> None:
        super()._on_training_end()
        self._checkpoint()
        self.save_curve()

    def save_curve(self) -> None:
        title = f"{self.run.name} on {self.recipe.env_id}, seed {self.run.seed}"
        save_learning_curve(self.run.folder / CURVE, title, self.episodes, self.evaluations)

    def save_tables(self) -> None:
        for name, table in ((EPISODES, self.episodes), (EVALUATIONS, self.evaluations)):
            with replacing(self.run.folder / name) as file:
                table.to_csv(file, index=False)

    def _checkpoint(self) -> None:
        self.save_tables()  # first: resuming can trim them to the model, but could not lengthen them
        self.run.save_agent(self.model)
        self._saved_at = self.seconds
