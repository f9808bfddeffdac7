"""What a worker is sent: one run of a study, or a pilot that times a recipe."""

import contextlib
import json
import pkgutil
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.common.algorithm import DivergenceError
from agents.evaluation.scoring import Episodes
from agents.recipes.description import describe, describe_recipe, fingerprint, versions
from agents.recipes.env_ids import build_or_refuse
from agents.recipes.recipe import Recipe
from agents.runs.history import History
from agents.studies.records import Record
from pendulum_envs import is_native

Probe = Callable[[Any], dict[str, np.ndarray]]  # measures a trained agent, which is not kept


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
