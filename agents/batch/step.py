"""One step of all the envs in a `VecEnv`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

Info = dict[str, Any]


class Step(NamedTuple):
    """What `VecEnv.step` returns, and then the endings among that."""

    observations: Any  # of the new episode, where one ended
    rewards: np.ndarray
    dones: np.ndarray
    infos: Sequence[Info]
    ended: np.ndarray  # the numbers of the envs that are done
    cut_off: np.ndarray  # those of them that only met their time limit
    final_observations: Any  # one for each of `cut_off`


class LazyInfos(Sequence[Info]):
    """A native batch's infos. A dict for each env would cost more than the step, and few are ever read."""

    def __init__(self, heights: np.ndarray, steps: np.ndarray) -> None:
        self._heights = heights
        self._steps = steps
        self._of_ended: dict[int, Info] = {}
        self._of_all: list[Info] = []

    def add_endings(
        self, envs: np.ndarray, timed_out: np.ndarray, final_observations: np.ndarray, episodes: list[Info]
    ) -> None:
        """Each argument has an entry for each env whose episode ended."""
        infos = self._build(envs)
        for place, env in enumerate(envs.tolist()):
            info = infos[place]
            info["TimeLimit.truncated"] = bool(timed_out[place])
            info["terminal_observation"] = final_observations[place]
            info["episode"] = episodes[place]
            self._of_ended[env] = info

    def _build(self, envs: np.ndarray | slice) -> list[Info]:
        pairs = zip(self._heights[envs].tolist(), self._steps[envs].tolist())  # noqa: B905
        return [{"height": height, "step": step, "TimeLimit.truncated": False} for height, step in pairs]

    def _all(self) -> list[Info]:
        if not self._of_all:
            self._of_all = self._build(slice(None))
            for env, info in self._of_ended.items():
                self._of_all[env] = info
        return self._of_all

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice) and index in self._of_ended:
            return self._of_ended[index]
        return self._all()[index]

    def __iter__(self) -> Iterator[Info]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._steps)
