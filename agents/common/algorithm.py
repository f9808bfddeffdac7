"""The SB3 plumbing that our own algorithms share: settings, seeding, logging, and safe saving and loading."""

import functools
import inspect
import io
import json
import time
import zipfile
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import safe_mean

from agents.common.budget import Budgeted
from agents.common.callbacks import ProgressBar, listed
from agents.common.storage import FORMAT_VERSION, check_format_version, reading, replacing
from agents.common.wrappers import wrapper_names

ModelPath = str | Path | io.BufferedIOBase

# RL Zoo passes these to `load` without asking whether the algorithm has them.
_RL_ZOO_KEYWORDS = {"buffer_size", "clip_range", "lr_schedule"}


class DivergenceError(FloatingPointError):
    """Learning has blown up."""


def check_finite_weights(agent: BaseAlgorithm) -> None:
    if not all(weights.isfinite().all() for weights in agent.policy.state_dict().values()):
        raise DivergenceError("learning diverged: the weights are not finite; lower learning_rate")


def check_model_file(source: ModelPath, algorithm: type[BaseAlgorithm], policy: Any = None) -> dict[str, Any]:
    """Refuse a damaged file or another algorithm's, reading no code from it. Returns its raw attributes."""
    if isinstance(source, str | Path) and not Path(source).is_file():
        source = f"{source}.zip"  # as SB3 does
    with reading(source), zipfile.ZipFile(source) as archive:
        if (member := archive.testzip()) is not None:
            raise zipfile.BadZipFile(f"bad checksum in {member}")
        data = json.loads(archive.read("data"))
    wanted = getattr(algorithm, "algorithm_name", None)
    module = data.get("policy_class", {}).get("__module__", "")
    # SB3's own files do not name their algorithm, but its policy's module tells.
    other_policy = policy is not None and module != algorithm.policy_aliases.get(policy, policy).__module__
    if (found := data.get("saved_by")) != wanted or other_policy:
        raise ValueError(
            f"{source} is another algorithm's model: it is from {found or module}, not {algorithm.__name__}"
        )
    if wanted:
        check_format_version(data.get("format_version"), source)
    return data


@functools.cache
def settings_of(algorithm: type) -> Mapping[str, Any]:
    """The constructor's arguments with their defaults, and its parents' as far as `**kwargs` reaches."""
    found: dict[str, Any] = {}
    for owner in algorithm.__mro__:
        parameters = inspect.signature(owner.__init__).parameters.values()  # type: ignore[misc]
        named = {p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        found = named | found
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            break
    return {name: found[name] for name in found if name not in ("self", "policy", "env", "_init_setup_model")}


def _same(left: Any, right: Any) -> bool:
    """Whether two settings are equal, though a model file has turned tuples into lists."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    sequences = [isinstance(value, list | tuple | np.ndarray) for value in (left, right)]
    if any(sequences):
        return all(sequences) and len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right)


class Algorithm(Budgeted):
    """A setting that is assigned later, or given to `load`, takes effect or is refused by name.

    A setting is an argument of the constructor, kept in the attribute of that name. A subclass adds to
    `fixed_settings` those that cannot change once the policy is built, checks values in `_check_settings`,
    and passes a new value on in `_apply_setting` if something holds a copy of it.
    """

    algorithm_name: str  # stored in model files
    fixed_settings: ClassVar[tuple[str, ...]] = ("policy_kwargs", "device")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in settings_of(type(self)) or not hasattr(self, "policy"):
            super().__setattr__(name, value)
        elif name in self.fixed_settings:
            if not _same(built_with := getattr(self, name), value):
                raise ValueError(
                    f"{name} cannot change from {built_with!r} to {value!r}: "
                    f"the model was built with it. Pass it to a new {self.algorithm_name}"
                )
        else:
            before = getattr(self, name, None)
            super().__setattr__(name, value)
            try:
                self._check_settings()
                self._apply_setting(name)
            except Exception:
                super().__setattr__(name, before)
                raise

    def _check_settings(self) -> None:
        """Raise an error that names any setting with a bad value."""

    def _apply_setting(self, name: str) -> None:
        value = getattr(self, name)
        if name == "learning_rate":
            self._setup_lr_schedule()
        elif name == "seed":
            self.set_random_seed(value)
        elif name == "stats_window_size":
            if self.ep_info_buffer is not None:
                self.ep_info_buffer = deque(self.ep_info_buffer, value)
                self.ep_success_buffer = deque(self.ep_success_buffer or (), value)
            self._stats_window_size = value

    def set_random_seed(self, seed: int | None = None) -> None:
        """Without a seed we follow NumPy's global generator, which SB3's `set_random_seed` function seeds."""
        super().set_random_seed(seed)
        self._seeded = seed is not None
        entropy = np.random.randint(2**31, size=4) if seed is None else seed  # noqa: NPY002
        self._rng = np.random.default_rng(entropy)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._prepare_to_learn()
        return super()._setup_learn(*args, **kwargs)

    def _prepare_to_learn(self) -> None:
        if self.env is None:
            raise ValueError("the model has no env: pass one to load() or set_env()")
        if not self._seeded:  # the global generator may have been seeded since
            self.set_random_seed()
        self.trained_behind = wrapper_names(self.env)

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        if progress_bar:
            callback = [*listed(callback), ProgressBar()]
        return super()._init_callback(callback or [])

    def _update_progress(self) -> None:
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)

    def _count_episodes(
        self, infos: list[dict[str, Any]], dones: np.ndarray, log_interval: int | None
    ) -> None:
        self._update_info_buffer(infos, dones)
        self._update_progress()
        before = self._episode_num
        self._episode_num += int(dones.sum())
        if log_interval and self._episode_num // log_interval > before // log_interval:
            self.dump_logs()

    def dump_logs(self) -> None:
        seconds = max((time.time_ns() - self.start_time) / 1e9, 1e-9)
        if self.ep_info_buffer:
            self.logger.record("rollout/ep_rew_mean", safe_mean([info["r"] for info in self.ep_info_buffer]))
            self.logger.record("rollout/ep_len_mean", safe_mean([info["l"] for info in self.ep_info_buffer]))
        if self.ep_success_buffer:
            self.logger.record("rollout/success_rate", safe_mean(self.ep_success_buffer))
        self.logger.record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / seconds))
        self.logger.record("time/episodes", self._episode_num, exclude="tensorboard")
        self.logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(step=self.num_timesteps)

    def save(
        self, path: ModelPath, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """As in SB3, but a file that is there already stays whole until the new one is."""
        check_finite_weights(self)
        self.saved_by, self.format_version = self.algorithm_name, FORMAT_VERSION
        if not isinstance(path, str | Path):
            return super().save(path, exclude, include)
        with replacing(Path(path) if Path(path).suffix else Path(f"{path}.zip")) as file:
            return super().save(file, exclude, include)

    @classmethod
    def load(
        cls,
        path: ModelPath,
        env: GymEnv | None = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """As in SB3, but each keyword and custom object takes effect or is refused by name."""
        stored, settings = check_model_file(path, cls), set(settings_of(cls))
        custom = dict(custom_objects or {})
        given = custom | kwargs
        if "lr_schedule" in given:  # SB3 would rebuild it from `learning_rate`
            given.setdefault("learning_rate", given["lr_schedule"])
        if unknown := sorted(given.keys() - settings - stored.keys() - _RL_ZOO_KEYWORDS):
            raise TypeError(f"{cls.__name__} has no setting {', '.join(unknown)}")
        # Fixed settings are held back until there is a stored value to compare them with. A custom
        # `policy_kwargs` is not, since it stands in for one that cannot be unpickled.
        held_back = {*cls.fixed_settings, *(_RL_ZOO_KEYWORDS - settings)}
        custom = {name: custom[name] for name in custom.keys() - (held_back - {"policy_kwargs"})}
        kwargs = {name: kwargs[name] for name in kwargs.keys() - held_back}
        try:
            model = super().load(path, env, device, custom, print_system_info, force_reset, **kwargs)
        except (ValueError, KeyError) as error:
            if "spaces do not match" in str(error):
                raise ValueError(f"{path} is a model for another env. {error}") from error
            if error.args == ("policy.optimizer",):  # SB3 takes any misfit for an old DQN's
                raise ValueError(f"{path} does not fit {sorted(given)}: {error.__context__}") from error
            raise
        for name in sorted(given.keys() & settings):
            setattr(model, name, given[name])
        return model
