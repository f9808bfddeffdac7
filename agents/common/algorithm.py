"""The SB3 plumbing that our own algorithms share: seeding, logging, and safe saving and loading."""

import io
import json
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import safe_mean

from agents.common.callbacks import ProgressBar
from agents.common.storage import FORMAT_VERSION, check_format_version, reading, replacing

ModelPath = str | Path | io.BufferedIOBase


class DivergenceError(FloatingPointError):
    """Learning has blown up."""


def check_finite_weights(agent: BaseAlgorithm) -> None:
    if not all(weights.isfinite().all() for weights in agent.policy.state_dict().values()):
        raise DivergenceError("learning diverged: the weights are not finite; lower learning_rate")


def check_model_file(source: ModelPath, algorithm: type[BaseAlgorithm], policy: Any = None) -> None:
    """Refuse a damaged file or another algorithm's, reading no code from it."""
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


class Algorithm(BaseAlgorithm):
    algorithm_name: str  # stored in model files

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        self._rng = np.random.default_rng(seed)

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        if progress_bar:
            given = [] if callback is None else callback if isinstance(callback, list) else [callback]
            callback = [
                *(c if isinstance(c, BaseCallback) else ConvertCallback(c) for c in given),
                ProgressBar(),
            ]
        return super()._init_callback(callback or [])

    def _update_progress(self) -> None:
        """A batch of envs can overshoot the budget, and a schedule must not see that."""
        self._update_current_progress_remaining(
            min(self.num_timesteps, self._total_timesteps), self._total_timesteps
        )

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
    def load(cls, path: ModelPath, *args: Any, **kwargs: Any) -> Self:
        check_model_file(path, cls)
        try:
            return super().load(path, *args, **kwargs)
        except ValueError as error:
            if "spaces do not match" in str(error):
                raise ValueError(f"{path} is a model for another env. {error}") from error
            raise
