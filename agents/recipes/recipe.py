"""A recipe: an environment, an algorithm, its settings and a step budget."""

import copy
import dataclasses
import itertools
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common import buffers, env_util
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.reporting import ReportingVecEnv, with_reporter
from agents.batch.vec_env import make_vec_env
from agents.common.algorithm import settings_of
from agents.common.budget import Budgeted
from agents.common.wrappers import wrapper_names
from agents.dqn.top_episodes import TopEpisodesReplayBuffer
from pendulum_envs import TASKS, is_native, namespaced
from pendulum_envs.checks import check_count

_SHORT_NAMES = {"ReplayBuffer": buffers.ReplayBuffer, "TopEpisodesReplayBuffer": TopEpisodesReplayBuffer}
_BUFFER_CLASS = ["settings", "replay_buffer_class"]


@dataclass(frozen=True)
class Recipe:
    env_id: str
    algorithm: type[BaseAlgorithm]
    settings: Mapping[str, Any]  # the algorithm's keyword arguments, `policy` among them
    total_timesteps: int
    n_envs: int = 1
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)  # for training and scoring alike
    training_env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    training_wrapper: Callable[[VecEnv], VecEnv] | None = None
    evaluate_every: int | None = 100  # episodes; None for after each twentieth of the steps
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
        spec.entry_point, spec.vector_entry_point = map(
            _portable, (spec.entry_point, spec.vector_entry_point)
        )
        spec.kwargs = {name: _portable(value) for name, value in spec.kwargs.items()}
        return spec

    def replace(self, **overrides: Any) -> "Recipe":
        """Change fields or settings. A dotted name reaches into a dict: `{"env_kwargs.pole_mass": 0.2}`."""
        fields = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        paths = {name: name.split(".") for name in overrides}
        paths = {name: path if path[0] in fields else ["settings", *path] for name, path in paths.items()}
        _check_none_is_overridden(paths, overrides)
        # A dict before its entries, and a buffer's class before its arguments.
        for name in sorted(paths, key=lambda name: (len(paths[name]), paths[name] != _BUFFER_CLASS)):
            value = overrides[name]
            if isinstance(value, str) and name.endswith(("_class", "_fn", "_wrapper", "algorithm")):
                value = _resolve_class(name, value)
            if paths[name] == _BUFFER_CLASS and value is not fields["settings"].get("replay_buffer_class"):
                fields = _with(fields, ["settings", "replay_buffer_kwargs"], {})  # they were the old class's
            fields = _with(fields, paths[name], value)
        recipe = Recipe(**fields)
        known = recipe.defaults()
        if unknown := [name for name in recipe.settings if name not in known]:
            raise TypeError(f"{recipe.algorithm.__name__} has no setting {', '.join(unknown)}")
        for name, value in recipe.settings.items():
            if isinstance(value, str) and isinstance(known[name], int | float):
                raise TypeError(f"{name} must be like its default, {known[name]}; got {value!r}")
            if name == "batch_size":  # SB3 would train on empty batches without a word
                check_count(name, value)
        return recipe

    def has(self, **overrides: Any) -> bool:
        """Whether these overrides would change nothing."""
        return self.replace(**overrides) == self

    def defaults(self) -> dict[str, Any]:
        """Every setting that the algorithm takes, with its default."""
        settings = {name: default for name, default in settings_of(self.algorithm).items() if name != "seed"}
        return {"policy": None} | settings

    def make_env(self) -> VecEnv:
        """The training env."""
        kwargs = {**self.env_kwargs, **self.training_env_kwargs}
        env: VecEnv
        if is_native(self.env_id):
            env = make_vec_env(self.env_id, self.n_envs, **kwargs)
        else:
            env = ReportingVecEnv(env_util.make_vec_env(self.env_id, self.n_envs, env_kwargs=kwargs))
        if self.training_wrapper is None:
            return env
        return with_reporter(self.training_wrapper(env))  # the wrapper may have made an env of its own

    def build(self, seed: int | None = None) -> BaseAlgorithm:
        if seed is not None:
            check_count("seed", seed, low=0, high=2**32 - 1)
        # SB3 writes into the dicts that it is given.
        agent = self.algorithm(env=self.make_env(), seed=seed, **copy.deepcopy(dict(self.settings)))
        self.label(agent)
        return agent

    def label(self, agent: Any) -> None:
        """Tell an agent what its recipe knows. SB3 saves these attributes with the model."""
        agent.scoring_env = {"env_id": self.env_id, "env_kwargs": dict(self.env_kwargs)}
        agent.trained_behind = wrapper_names(agent.get_env())
        if isinstance(agent, Budgeted):
            agent.budget = self.total_timesteps


def _portable(value: Any) -> Any:
    """Another process has another `__main__`, so it must be sent what such a name stands for."""
    return pkgutil.resolve_name(value) if isinstance(value, str) and value.startswith("__main__:") else value


def _check_none_is_overridden(paths: Mapping[str, list[str]], overrides: Mapping[str, Any]) -> None:
    for (name, path), (other, longer) in itertools.permutations(paths.items(), 2):
        if longer[: len(path)] == path and _holds(overrides[name], longer[len(path) :]):
            raise ValueError(f"{other} is set twice: {name} sets it too")


def _holds(value: Any, path: list[str]) -> bool:
    return not path or (isinstance(value, Mapping) and path[0] in value and _holds(value[path[0]], path[1:]))


def _with(mapping: Mapping[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    key, *rest = path
    inner = mapping.get(key) or {}
    if rest and not isinstance(inner, Mapping):
        raise TypeError(f"{key} is not a dict, so {'.'.join(path)} cannot be set")
    return {**mapping, key: _with(inner, rest, value) if rest else value}


def _resolve_class(setting: str, name: str) -> Any:
    try:
        return _SHORT_NAMES.get(name) or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{setting}: cannot find {name}; name it as module:Class") from error
