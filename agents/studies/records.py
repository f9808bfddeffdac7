"""One run of a study: doing it, and keeping its record."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch as th

from agents.common.algorithm import DivergenceError
from agents.common.storage import FORMAT_VERSION, check_format_version, reading, replacing
from agents.recipe import Recipe
from agents.training.describe import describe, describe_recipe, fingerprint, versions
from agents.training.evaluation import Episodes
from agents.training.history import History

Probe = Callable[[Any], dict[str, np.ndarray]]  # measures a trained agent, which is not kept

# SB3 seeds global generators, so two runs in one process (a threaded Dask worker) must take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass
class Record:
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    episodes: pd.DataFrame
    evaluations: pd.DataFrame
    # `heights` and `actions` of each evaluation's first episode, and whatever the probe measured
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    error: str | None = None  # why it stopped early, if it diverged

    def save(self, path: Path) -> None:
        facts = {name: getattr(self, name) for name in ("seed", "settings", "versions", "error")}
        tables = {name: getattr(self, name).to_dict("list") for name in ("episodes", "evaluations")}
        text = json.dumps({"format_version": FORMAT_VERSION, **facts, **tables})
        with replacing(path) as file:
            np.savez_compressed(file, record=np.frombuffer(text.encode(), np.uint8), **self.arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Path) -> "Record":
        with reading(path), path.open("rb") as file:
            arrays = dict(np.load(file))
            facts = json.loads(arrays.pop("record").tobytes())
        check_format_version(facts.pop("format_version"), path)
        tables = {name: pd.DataFrame(facts[name]) for name in ("episodes", "evaluations")}
        return cls(**facts | tables, arrays=arrays)


class _TracingHistory(History):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.traces: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def on_evaluation(self, episodes: Episodes) -> None:
        first = episodes.played[0]
        if first.task is not None and first.states is not None:
            heights = first.task.height(list(first.states.T))
            actions = first.actions.reshape(len(heights), -1)[:, 0]
            self.traces[len(self.evaluation_rows)] = heights, actions

    def arrays(self) -> dict[str, np.ndarray]:
        """A row for each evaluation, padded with NaN."""
        columns = zip(("heights", "actions"), zip(*self.traces.values(), strict=True), strict=False)
        return {name: pd.DataFrame(list(rows)).to_numpy(np.float32) for name, rows in columns}


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    seed: int
    probe: Probe | None = None

    @property
    def file_name(self) -> str:
        """Other settings or another release give another name."""
        identity = [describe_recipe(self.recipe), describe(self.probe), versions()["pendulum-rl"]]
        return f"{fingerprint(identity)[:20]}-seed{self.seed}.npz"

    def __call__(self) -> Record:
        with _ONE_AT_A_TIME:
            th.set_num_threads(1)  # so that the result does not depend on the worker's cores
            agent, history, error = self.recipe.build(self.seed), _TracingHistory(self.recipe), None
            try:
                agent.learn(self.recipe.total_timesteps, history)
            except DivergenceError as divergence:
                error = str(divergence)
            arrays = history.arrays() | (self.probe(agent) if self.probe and not error else {})
        settings = describe_recipe(self.recipe)
        return Record(self.seed, settings, versions(), history.episodes, history.evaluations, arrays, error)
