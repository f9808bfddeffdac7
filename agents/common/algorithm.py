"""The SB3 plumbing that our own algorithms share: settings, seeding, logging, and safe saving and loading."""

import time
from collections import deque
from collections.abc import Iterable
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
from agents.common.model_files import ModelPath, check_model_file, expanded
from agents.common.scoring_env import note_scoring_env
from agents.common.settings import same_setting, settings_of
from agents.common.storage import FORMAT_VERSION, replacing
from agents.common.wrappers import wrapper_names

# RL Zoo passes these to `load` without asking whether the algorithm has them.
_RL_ZOO_KEYWORDS = {"buffer_size", "clip_range", "lr_schedule"}


class DivergenceError(FloatingPointError):
    """Learning has blown up. The message names the setting to change, and no such model is saved."""


def check_finite_weights(agent: BaseAlgorithm) -> None:
    """Raise a `DivergenceError` if any weight is NaN or infinite."""
    if not all(weights.isfinite().all() for weights in agent.policy.state_dict().values()):
        raise DivergenceError("learning diverged: the weights are not finite; lower learning_rate")


class Algorithm(Budgeted):
    """A setting that is assigned later, or given to `load`, takes effect or is refused by name.

    A setting is an argument of the constructor, kept in the attribute of that name. A subclass adds to
    `fixed_settings` those that cannot change once the policy is built, checks values in `_check_settings`,
    and passes a new value on in `_apply_setting` if something holds a copy of it.
    """

    algorithm_name: str  # stored in model files
    fixed_settings: ClassVar[tuple[str, ...]] = ("policy_kwargs", "device")

    @classmethod
    def class_for(cls, policy: str | type) -> type["Algorithm"]:
        """The class that a call with this policy makes, where that depends on the policy.

        :param policy: the constructor's first argument
        """
        return cls

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in settings_of(type(self)) or not hasattr(self, "policy"):
            super().__setattr__(name, value)
        elif name in self.fixed_settings:
            built_with = getattr(self, name)
            if not same_setting(built_with, value):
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
        """Pass a new value on to whatever holds a copy of it."""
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
        """Seed the agent and its env.

        :param seed: with None it follows NumPy's global generator, which SB3's `set_random_seed` seeds
        """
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
        """Write the latest episodes' means and the time to the logger, under SB3's names."""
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
        """Write the model, as SB3 does. A file that is there already stays whole until the new one is.

        :param path: the file, which gets `.zip` if it has no ending; or an open one
        :param exclude: the names of further attributes to leave out
        :param include: the names of attributes to store that SB3 leaves out
        """
        check_finite_weights(self)
        note_scoring_env(self)
        self.saved_by = self.algorithm_name
        self.format_version = FORMAT_VERSION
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
        """Open a model, as SB3 does. Each keyword and custom object takes effect or is refused by name.

        :param path: a file that `save` wrote. It can run code: open only what you trust
        :param env: the env to go on learning in; `predict` needs none
        :param device: where the policy computes
        :param custom_objects: values that take the place of stored ones, which are then not unpickled
        :param print_system_info: print the versions that it was saved with, beside the present ones
        :param force_reset: whether the next `learn` starts new episodes
        :param kwargs: settings to change
        """
        path = expanded(path)
        stored = check_model_file(path, cls)
        return cls._load_checked(
            stored, path, env, device, custom_objects, print_system_info, force_reset, kwargs
        )

    @classmethod
    def _load_checked(
        cls,
        stored: dict[str, Any],
        path: ModelPath,
        env: GymEnv | None,
        device: th.device | str,
        custom_objects: dict[str, Any] | None,
        print_system_info: bool,
        force_reset: bool,
        kwargs: dict[str, Any],
    ) -> Self:
        """`stored` holds the file's raw attributes."""
        settings = set(settings_of(cls))
        custom = dict(custom_objects or {})
        given = custom | kwargs
        if "lr_schedule" in given:  # SB3 would rebuild it from `learning_rate`
            given.setdefault("learning_rate", given["lr_schedule"])
        unknown = sorted(given.keys() - settings - stored.keys() - _RL_ZOO_KEYWORDS)
        if unknown:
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
