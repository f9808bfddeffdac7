"""A recipe: an environment, an algorithm, its settings and a step budget."""

import copy
import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common import env_util
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.reporting import ReportingVecEnv, reporter_of, with_reporter
from agents.batch.vec_env import make_vec_env
from agents.common.algorithm import Algorithm
from agents.common.budget import Budgeted
from agents.common.scoring_env import ScoringEnv
from agents.common.settings import settings_of
from agents.common.wrappers import wrapper_names
from agents.recipes.overrides import overridden
from pendulum_envs import TASKS, is_native, namespaced
from pendulum_envs.checks import check_count


class RefusedError(ValueError):
    """A recipe does not fit its env, as SAC does not fit discrete actions."""


@dataclass(frozen=True)
class Recipe:
    """All that a training needs but a seed.

    :param env_id: the env to train and to score in: ours, Gymnasium's, or one that you registered
    :param algorithm: the class of an SB3 algorithm, or of one of ours
    :param settings: the algorithm's keyword arguments, `policy` among them
    :param total_timesteps: the budget, in steps of all envs together
    :param n_envs: how many copies of the env it trains in
    :param env_kwargs: arguments of the env, for training and scoring alike
    :param training_env_kwargs: further arguments for training only, such as wider starts
    :param training_wrapper: a function that wraps the training's `VecEnv`, such as `VecNormalize`
    :param evaluate_every: episodes between a run's evaluations; None for after each twentieth of the steps
    :param description: one line, for `pendulum-rl list`
    """

    env_id: str
    algorithm: type[BaseAlgorithm]
    settings: Mapping[str, Any]
    total_timesteps: int
    n_envs: int = 1
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    training_env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    training_wrapper: Callable[[VecEnv], VecEnv] | None = None
    evaluate_every: int | None = 100
    description: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        for name in ("total_timesteps", "n_envs"):
            check_count(name, getattr(self, name))
        if self.evaluate_every is not None:
            check_count("evaluate_every", self.evaluate_every)
        kinds = {"env_id": str, "settings": Mapping, "env_kwargs": Mapping, "training_env_kwargs": Mapping}
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"{name} must be a {kind.__name__}, got {getattr(self, name)!r}")
        if not (isinstance(self.algorithm, type) and issubclass(self.algorithm, BaseAlgorithm)):
            raise TypeError(f"algorithm must be an SB3 algorithm's class, got {self.algorithm!r}")
        if not isinstance(self.settings.get("policy"), str | type):
            raise TypeError(
                f"settings must have a policy, as a name or a class; got {self.settings.get('policy')!r}"
            )
        if self.training_wrapper is not None and not callable(self.training_wrapper):
            raise TypeError(f"training_wrapper must be a function of a VecEnv, got {self.training_wrapper!r}")

    def __getstate__(self) -> tuple[dict[str, Any], EnvSpec | None]:
        """An env that the user registered goes along, into workers and run folders."""
        return self.__dict__, self.registration()

    def __setstate__(self, state: tuple[dict[str, Any], EnvSpec | None]) -> None:
        fields, spec = state
        self.__dict__.update(fields)
        if spec is not None:
            gym.registry.setdefault(spec.id, spec)

    def registration(self) -> EnvSpec | None:
        """How the env is registered now, in a form that another process can use. None for our own ids."""
        spec = gym.registry.get(namespaced(self.env_id))
        if spec is None or spec.id in map(namespaced, TASKS):
            return None
        spec = copy.copy(spec)
        spec.entry_point = _portable(spec.entry_point)
        spec.vector_entry_point = _portable(spec.vector_entry_point)
        spec.kwargs = {name: _portable(value) for name, value in spec.kwargs.items()}
        return spec

    def replace(self, **overrides: Any) -> "Recipe":
        """A copy with other fields or settings.

        :param overrides: fields of the recipe, or settings of its algorithm. A dotted name reaches into a
            dict, as in `**{"env_kwargs.pole_mass": 0.2}`. A class may be named as "module:Class"
        """
        fields = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        recipe = Recipe(**overridden(fields, overrides))
        recipe._check_settings()
        if not overrides.keys() & {"env_kwargs", "env_kwargs.n_links"}:
            self._check_links_suit(recipe.env_id)
        return recipe

    def _check_settings(self) -> None:
        defaults = self.defaults()
        unknown = [name for name in self.settings if name not in defaults]
        if unknown:
            raise TypeError(
                f"{self.algorithm.__name__} has no setting {', '.join(unknown)}. "
                f"If it is an argument of the env, give it as env_kwargs.{unknown[0]}"
            )
        for name, value in self.settings.items():
            if isinstance(value, str) and isinstance(defaults[name], int | float):
                raise TypeError(f"{name} must be like its default, {defaults[name]}; got {value!r}")
            if name == "batch_size":  # SB3 would train on empty batches without a word
                check_count(name, value)

    def _check_links_suit(self, env_id: str) -> None:
        """The number of links is what tells one chain's id from another's."""
        if "n_links" in self.env_kwargs and namespaced(env_id) != namespaced(self.env_id):
            raise RefusedError(
                f"this recipe sets n_links={self.env_kwargs['n_links']}, which would make another plant of "
                f"{env_id}; take another recipe, or set env_kwargs.n_links yourself"
            )

    def defaults(self) -> dict[str, Any]:
        """Every setting that the algorithm takes, with its default."""
        algorithm = self.algorithm
        if issubclass(algorithm, Algorithm):
            algorithm = algorithm.class_for(self.settings["policy"])
        settings = {name: default for name, default in settings_of(algorithm).items() if name != "seed"}
        return {"policy": None} | settings

    def make_env(self) -> VecEnv:
        """The training env."""
        kwargs = {**self.env_kwargs, **self.training_env_kwargs}
        env: VecEnv
        if is_native(self.env_id):
            env = make_vec_env(self.env_id, self.n_envs, **kwargs)
        else:
            env = ReportingVecEnv(env_util.make_vec_env(self.env_id, self.n_envs, env_kwargs=kwargs))
        if self.training_wrapper is not None:
            env = with_reporter(self.training_wrapper(env))  # it may have made an env of its own
        reporter_of(env).scoring_env = self._scoring_env()  # type: ignore[attr-defined]
        return env

    def build(self, seed: int | None = None) -> BaseAlgorithm:
        """An untrained agent in the training env.

        :param seed: for the agent and its env
        """
        if seed is not None:
            check_count("seed", seed, low=0, high=2**32 - 1)
        settings = copy.deepcopy(dict(self.settings))  # SB3 writes into the dicts that it is given
        agent: Any = self.algorithm(env=self.make_env(), seed=seed, **settings)
        agent.trained_behind = wrapper_names(agent.get_env())
        self.label(agent)
        return agent

    def label(self, agent: BaseAlgorithm) -> None:
        """Tell an agent its budget, and the env that it is scored in. SB3 saves both with the model.

        :param agent: one that was built from this recipe
        """
        agent.scoring_env = self._scoring_env()  # type: ignore[attr-defined]
        if isinstance(agent, Budgeted):
            agent.budget = self.total_timesteps

    def _scoring_env(self) -> ScoringEnv:
        return ScoringEnv(env_id=self.env_id, env_kwargs=dict(self.env_kwargs), wrappers=[])


def _portable(value: Any) -> Any:
    """Another process has another `__main__`, so it must be sent what such a name stands for."""
    return pkgutil.resolve_name(value) if isinstance(value, str) and value.startswith("__main__:") else value
