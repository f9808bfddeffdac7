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
from agents.evaluation.verdict import Episodes
from agents.recipes.description import describe, describe_recipe, fingerprint, versions
from agents.recipes.env_ids import build_or_refuse
from agents.recipes.recipe import Recipe
from agents.runs.history import History
from agents.studies.records import Record
from pendulum_envs import is_native

Probe = Callable[[Any], dict[str, np.ndarray]]  # measures a trained agent, which is not kept


class _TracingHistory(History):
    """Also keeps the tip's heights and the first motor's actions, in each evaluation's first episode."""

    def __init__(self, recipe: Recipe, stop_at_return: float | None) -> None:
        super().__init__(recipe)
        self._stop_at_return = stop_at_return
        self._traces: dict[str, dict[int, np.ndarray]] = {"heights": {}, "actions": {}}

    def on_evaluation(self, episodes: Episodes) -> None:
        if self._stop_at_return is not None:
            self.stop = self.latest_evaluation().mean_return >= self._stop_at_return
        first = episodes.played[0]
        if first.task is not None and first.states is not None:
            number = len(self.evaluation_rows)  # the last evaluation may take the place of the one before
            self._traces["heights"][number] = first.task.height(list(first.states.T))
            self._traces["actions"][number] = first.actions.reshape(len(first.states), -1)[:, 0]

    def arrays(self) -> dict[str, np.ndarray]:
        """A row for each evaluation, padded with NaN."""
        return {
            name: pd.DataFrame(list(rows.values())).to_numpy(np.float32)
            for name, rows in self._traces.items()
            if rows
        }


class Job:
    """One run of a recipe. Calling it trains, and gives the record.

    `stop_at_return` ends the run at the first evaluation whose mean return is that high.
    """

    def __init__(
        self, recipe: Recipe, seed: int, probe: Probe | None = None, stop_at_return: float | None = None
    ) -> None:
        self.recipe = recipe
        self.stop_at_return = stop_at_return
        self.seed = seed
        self.probe = probe
        self._registration = recipe.registration()
        self._settings = describe_recipe(recipe)

    @property
    def file_name(self) -> str:
        """Other settings give another name, and so does other code that is sent along with them."""
        registration = self._registration and vars(self._registration)
        identity = json.dumps(
            [self._settings, describe(registration), describe(self.probe), self.stop_at_return]
        )
        return f"{fingerprint(identity)[:20]}-seed{self.seed}.npz"

    def _build(self) -> BaseAlgorithm:
        th.set_num_threads(1)  # so that the result does not depend on the worker's cores
        if self._registration:
            _register(self._registration)
        return build_or_refuse(self.recipe, self.seed)

    def __call__(self) -> Record:
        agent = self._build()
        history = _TracingHistory(self.recipe, self.stop_at_return)
        error = None
        try:
            agent.learn(self.recipe.total_timesteps, history)
        except DivergenceError as divergence:
            error = str(divergence)
        arrays = history.arrays()
        if self.probe and not error:
            arrays |= self.probe(agent)
        return Record(
            self.seed, self._settings, versions(), history.episodes, history.evaluations, arrays, error
        )


class _Stopwatch(History):
    """Stops a training after so many CPU seconds."""

    def __init__(self, recipe: Recipe, seconds: float) -> None:
        super().__init__(recipe)
        self._limit = seconds

    def evaluate(self) -> None:
        """A pilot is only timed."""

    def _on_rollout_start(self) -> None:
        self.stop = self.cpu_seconds >= self._limit
        super()._on_rollout_start()

    def _on_step(self) -> bool:
        self.stop = self.cpu_seconds >= self._limit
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
        agent = self._build()
        watch = _Stopwatch(self.recipe, self.seconds)
        with contextlib.suppress(DivergenceError):
            watch.train(agent)
        steps = np.array(max(1, round(agent.num_timesteps * self.seconds / watch.cpu_seconds)))
        return Record(self.seed, self._settings, versions(), pd.DataFrame(), pd.DataFrame(), {"steps": steps})


def _register(spec: EnvSpec) -> None:
    """In the place of any other registration, even one that the env's modules make as they are imported."""
    gym.registry[spec.id] = spec
    for name in (spec.entry_point, spec.kwargs.get("task") if is_native(spec.id) else None):
        if isinstance(name, str):
            pkgutil.resolve_name(name)
    gym.registry[spec.id] = spec
