"""A run folder: one training, which can be stopped at any moment and resumed."""

import io
import json
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import configure_logger

from agents.common.model_files import check_model_file
from agents.common.normalised import NormalisedAgent, taking_raw_observations
from agents.common.storage import FORMAT_VERSION, check_format_version, if_writable, reading, replacing
from agents.evaluation.policies import check_policy_fits
from agents.recipes.description import describe_recipe, versions
from agents.recipes.recipe import Recipe
from agents.runs import checkpoint
from agents.runs.files import BEST_MODEL, EPISODES, EVALUATIONS, MODEL, RECIPE, SETTINGS, finish_replacing
from agents.runs.history import History
from agents.runs.migration import migrated
from agents.runs.origin import Origin

_RETURN = "return.pkl"  # in the best model's archive


def load_run(folder: str | Path, best: bool = False) -> BaseAlgorithm | NormalisedAgent:
    """A run's agent, with its training env and the last checkpoint's replay buffer.

    Its `predict` takes the env's raw observations. So a run that trained behind a `VecNormalize` comes as a
    `NormalisedAgent`, which stands in for the SB3 agent.

    :param folder: one that `train` wrote. It can run code, as any SB3 model can: open only what you trust
    :param best: take the model with the best evaluation, instead of the last
    """
    return taking_raw_observations(Run(folder).load_agent(best, for_training=True))


class Run:
    """An existing run folder."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if self.folder.is_file():
            raise NotADirectoryError(
                f"{folder} is a file; give the run's folder, such as {self.folder.parent}"
            )
        finish_replacing(self.folder)
        if not (self.folder / SETTINGS).is_file():
            raise FileNotFoundError(f"{folder} is not a run folder: it has no {SETTINGS}")
        with reading(self.folder / SETTINGS):
            facts = json.loads((self.folder / SETTINGS).read_bytes())
            version = facts["format_version"]
        check_format_version(version, folder)
        with reading(self.folder / SETTINGS):
            self.name: str = facts["name"]
            self.seed: int = facts["seed"]
            self.origin = Origin(*(facts.get(field) for field in Origin._fields))
        if self.origin.code_folder:  # the recipe may refer to modules beside the user's file
            sys.path.insert(0, self.origin.code_folder)
        with reading(self.folder / RECIPE):
            recipe = pickle.loads((self.folder / RECIPE).read_bytes())
        self.recipe = migrated(recipe, facts["versions"]["pendulum-rl"])

    @classmethod
    def create(
        cls, folder: str | Path, name: str, recipe: Recipe, seed: int, origin: Origin | None = None
    ) -> "Run":
        """A new run, with no model yet. The caller has seen to it that the folder holds none."""
        _write_settings(Path(folder), name, recipe, seed, origin or Origin())
        return cls(folder)

    def set_budget(self, total_timesteps: int) -> None:
        self.recipe = self.recipe.replace(total_timesteps=total_timesteps)
        _write_settings(self.folder, self.name, self.recipe, self.seed, self.origin)

    def load_agent(self, best: bool = False, for_training: bool = False) -> BaseAlgorithm:
        """The plain SB3 agent, in a new training env."""
        path = self.folder / (BEST_MODEL if best else MODEL)
        if not path.is_file():
            raise FileNotFoundError(f"{self.folder} has no {path.name} yet")
        check_model_file(path, self.recipe.algorithm, self.recipe.settings["policy"])
        agent = self.recipe.algorithm.load(path)
        env = self.recipe.make_env()
        check_policy_fits(agent, env.observation_space, env.action_space, self.recipe.env_id)
        checkpoint.restore_normalisation(path, env)
        agent.set_env(env)
        self.recipe.label(agent)
        if for_training:
            checkpoint.restore_search_point(agent)
        if for_training and (self.folder / MODEL).exists():  # the best model has no buffer of its own
            checkpoint.restore_buffer(self.folder / MODEL, agent)
        return agent

    def resume(self, log: History) -> BaseAlgorithm:
        """The agent at the last checkpoint, or a new one if there is none. `log` is filled up to there."""
        for left_by_a_kill in self.folder.glob(".*.partial"):
            left_by_a_kill.unlink()
        if not (self.folder / MODEL).exists():
            return self.recipe.build(self.seed)
        agent = self.load_agent(for_training=True)
        # The run's own seed would play its first episodes again.
        new_seed = np.random.SeedSequence([self.seed, agent.num_timesteps]).generate_state(1)[0]
        agent.set_random_seed(int(new_seed))
        log.episode_rows += self._rows(EPISODES, agent.num_timesteps)
        log.evaluation_rows += self._rows(EVALUATIONS, agent.num_timesteps)
        return agent

    def _rows(self, name: str, last_step: int) -> list[list[Any]]:
        """Of one of the checkpoint's tables. Release 0.1.0 kept them only beside the model."""
        content = checkpoint.read_member(self.folder / MODEL, name)
        with reading(self.folder / name):
            table = pd.read_csv(self.folder / name if content is None else io.BytesIO(content))
        table = table[table["timesteps"] <= last_step].astype(object)
        return table.where(table.notna(), None).to_numpy().tolist()

    def open_tensorboard(self, agent: Any) -> None:
        """Give the run a folder of its own in `tensorboard_log`. SB3 would add to the latest run's."""
        if agent.tensorboard_log is None:
            return
        if hasattr(agent, "tensorboard_run"):
            formats = ["tensorboard", "stdout"] if agent.verbose else ["tensorboard"]
            agent.set_logger(configure(str(Path(agent.tensorboard_log, agent.tensorboard_run)), formats))
        else:
            logger = configure_logger(agent.verbose, agent.tensorboard_log, f"{self.name}-{self.seed}")
            agent.set_logger(logger)
            agent.tensorboard_run = Path(str(logger.dir)).name  # saved with the model

    def best_return(self) -> float:
        """Kept with the best model, which can be newer than the last checkpoint and its tables."""
        path = self.folder / BEST_MODEL
        content = checkpoint.read_member(path, _RETURN) if path.exists() else None
        return -np.inf if content is None else pickle.loads(content)

    def save_best(self, agent: BaseAlgorithm, mean_return: float) -> None:
        path = self.folder / BEST_MODEL
        with if_writable(path):
            checkpoint.save_agent(path, agent, {_RETURN: pickle.dumps(mean_return)}, with_buffer=False)

    def save_checkpoint(self, agent: BaseAlgorithm, tables: Mapping[str, bytes]) -> None:
        checkpoint.save_agent(self.folder / MODEL, agent, tables, with_buffer=True)


def _write_settings(folder: Path, name: str, recipe: Recipe, seed: int, origin: Origin) -> None:
    facts = {
        "format_version": FORMAT_VERSION,
        "name": name,
        "seed": seed,
        **describe_recipe(recipe),
        **origin._asdict(),
        "versions": versions(),
    }
    with replacing(folder / RECIPE) as file:
        cloudpickle.dump(recipe, file)
    with replacing(folder / SETTINGS) as file:
        file.write(json.dumps(facts, indent=2).encode())
