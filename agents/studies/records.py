"""One run of a study: doing it, and keeping its record."""

import contextlib
import io
import json
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.common.algorithm import DivergenceError
from agents.common.storage import FORMAT_VERSION, check_format_version, reading, replacing
from agents.recipe import Recipe
from agents.training.describe import describe, describe_recipe, fingerprint, versions
from agents.training.evaluation import Episodes
from agents.training.history import History
from agents.training.pairing import build_or_refuse
from pendulum_envs import is_native

Probe = Callable[[Any], dict[str, np.ndarray]]  # measures a trained agent, which is not kept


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
    sources: dict[str, list[str]] = field(
        default_factory=dict
    )  # see provenance.py; none in the oldest records

    def to_bytes(self) -> bytes:
        """Plain JSON and arrays, which any version of pandas and NumPy can read."""
        facts = {name: getattr(self, name) for name in ("seed", "settings", "versions", "error", "sources")}
        tables = {name: getattr(self, name).to_dict("list") for name in ("episodes", "evaluations")}
        text, file = json.dumps({"format_version": FORMAT_VERSION, **facts, **tables}), io.BytesIO()
        np.savez_compressed(file, record=np.frombuffer(text.encode(), np.uint8), **self.arrays)  # type: ignore[arg-type]
        return file.getvalue()

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> "Record":
        return cls.from_bytes(Path(path).read_bytes(), path)

    @classmethod
    def from_bytes(cls, content: bytes, path: object = "a worker's record") -> "Record":
        with reading(path):
            arrays = dict(np.load(io.BytesIO(content)))
            facts = json.loads(arrays.pop("record").tobytes())
        check_format_version(facts.pop("format_version"), path)
        tables = {name: pd.DataFrame(facts[name]) for name in ("episodes", "evaluations")}
        return cls(**facts | tables, arrays=arrays)


Records = dict[str, list[Record]]  # by the variants' labels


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


class Job:
    def __init__(self, recipe: Recipe, seed: int, probe: Probe | None = None) -> None:
        self.recipe, self.seed, self.probe = recipe, seed, probe
        self._registration, self._settings = recipe.registration(), describe_recipe(recipe)

    @property
    def file_name(self) -> str:
        """Other settings give another name, and so does other code that is sent along with them."""
        registration = self._registration and vars(self._registration)
        identity = json.dumps([self._settings, describe(registration), describe(self.probe)])
        return f"{fingerprint(identity)[:20]}-seed{self.seed}.npz"

    def _build(self) -> BaseAlgorithm:
        th.set_num_threads(1)  # so that the result does not depend on the worker's cores
        if self._registration:
            _register(self._registration)
        return build_or_refuse(self.recipe, self.seed)

    def __call__(self) -> Record:
        agent, history, error = self._build(), _TracingHistory(self.recipe), None
        try:
            agent.learn(self.recipe.total_timesteps, history)
        except DivergenceError as divergence:
            error = str(divergence)
        arrays = history.arrays() | (self.probe(agent) if self.probe and not error else {})
        return Record(
            self.seed, self._settings, versions(), history.episodes, history.evaluations, arrays, error
        )


class _OutOfTimeError(Exception):
    """Not every algorithm stops when a callback returns False."""


class _Stopwatch(History):
    def __init__(self, recipe: Recipe, budget: float) -> None:
        super().__init__(recipe)
        self._budget = budget

    def evaluate(self) -> None:
        """A pilot is only timed."""

    def _stop_if_late(self) -> None:
        if self.cpu_seconds >= self._budget:
            raise _OutOfTimeError

    def _on_rollout_start(self) -> None:
        self._stop_if_late()  # `_on_step` may be skipped until an episode ends

    def _on_step(self) -> bool:
        self._stop_if_late()
        return super()._on_step()


class Pilot(Job):
    """Finds how many steps a recipe takes in so many CPU seconds. Its record has them in `arrays["steps"]`.

    The runs then get that budget in steps. A clock that stopped them would cut their schedules short, and
    one that drove the schedules would make another run of the same seed each time.
    """

    def __init__(self, recipe: Recipe, seconds: float) -> None:
        super().__init__(recipe.replace(total_timesteps=10**12), seed=0)
        self.seconds = float(seconds)

    @property
    def file_name(self) -> str:
        return f"pilot-{self.seconds!r}s-{super().file_name}"

    def __call__(self) -> Record:
        agent, watch = self._build(), _Stopwatch(self.recipe, self.seconds)
        with contextlib.suppress(_OutOfTimeError, DivergenceError):
            agent.learn(self.recipe.total_timesteps, watch)
        steps = np.array(max(1, round(agent.num_timesteps * self.seconds / watch.cpu_seconds)))
        return Record(self.seed, self._settings, versions(), pd.DataFrame(), pd.DataFrame(), {"steps": steps})


def _register(spec: EnvSpec) -> None:
    """In the place of any other registration, even one that the env's modules make as they are imported."""
    gym.registry[spec.id] = spec
    for name in (spec.entry_point, spec.kwargs.get("task") if is_native(spec.id) else None):
        if isinstance(name, str):
            pkgutil.resolve_name(name)
    gym.registry[spec.id] = spec
