"""What a run keeps of its agent, beyond SB3's own model.

The replay buffer, the normalisation and the tables are further members of the model's archive. So a
checkpoint is one file, and is replaced in one step.
"""

import io
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch as th
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from agents.common.algorithm import check_finite_weights
from agents.common.storage import reading, replacing

_BUFFER = "replay_buffer.pkl"
_VEC_NORMALIZE = "normalisation.pkl"
_ENV_STATISTICS = "env_statistics.pkl"
_STATISTICS_OF = {NormalizeObservation: "obs_rms", NormalizeReward: "return_rms"}
# SB3 allocates these in full, as zeros, and fills them from the first row on.
_BUFFER_FIELDS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def save_agent(path: Path, agent: BaseAlgorithm, members: Mapping[str, bytes], with_buffer: bool) -> None:
    """Write the model, its env's normalisation, and further `members` into one archive."""
    check_finite_weights(agent)
    members = dict(members)
    normaliser = agent.get_vec_normalize_env()
    if normaliser:
        members[_VEC_NORMALIZE] = cloudpickle.dumps(normaliser)
    statistics = _env_statistics(agent.get_env())
    if statistics:
        members[_ENV_STATISTICS] = pickle.dumps(statistics)
    buffer = getattr(agent, "replay_buffer", None) if with_buffer else None
    with replacing(path) as file:
        agent.save(file)
        with zipfile.ZipFile(file, "a") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
            if buffer is not None:
                with archive.open(_BUFFER, "w", force_zip64=True) as member:
                    _BufferPickler(member, buffer).dump(buffer)


def read_member(path: Path, name: str) -> bytes | None:
    """One member of a model's archive, if it has that."""
    with reading(path), zipfile.ZipFile(path) as archive:
        return archive.read(name) if name in archive.namelist() else None


class _BufferPickler(cloudpickle.Pickler):
    """Writes only the rows that a replay buffer has filled. Plain `pickle.load` gives the whole buffer."""

    def __init__(self, file: Any, buffer: Any) -> None:
        super().__init__(file)
        self._partly_filled: set[int] = set()
        if not getattr(buffer, "full", True):
            self._rows = slice(buffer.pos + 1)  # `optimize_memory_usage` writes one row ahead
            for name in _BUFFER_FIELDS:
                field = vars(buffer).get(name)
                arrays = field.values() if isinstance(field, dict) else [field]
                self._partly_filled |= {id(array) for array in arrays if isinstance(array, np.ndarray)}

    def reducer_override(self, value: Any) -> Any:
        if id(value) not in self._partly_filled:
            return super().reducer_override(value)
        # In pickle's terms: call `np.zeros(shape, dtype)`, and assign the rows to the result.
        assignments = [(self._rows, value[self._rows])]
        return np.zeros, (value.shape, value.dtype), None, None, iter(assignments)


def restore_buffer(path: Path, agent: Any) -> None:
    """Give an agent the replay buffer of a checkpoint, if that has one."""
    content = read_member(path, _BUFFER)
    if content is not None:
        with reading(path):
            agent.load_replay_buffer(io.BytesIO(content))


def _env_statistics(env: VecEnv | None) -> dict[str, list[Any]]:
    """Those of Gymnasium's normalising wrappers, for each env."""
    if env is None:
        return {}
    return {
        name: env.env_method("get_wrapper_attr", name)
        for wrapper, name in _STATISTICS_OF.items()
        if all(env.env_is_wrapped(wrapper))
    }


def restore_normalisation(path: Path, env: VecEnv) -> None:
    """Give a new training env the statistics that the model was saved with."""
    normaliser = unwrap_vec_normalize(env)
    if normaliser:
        content = read_member(path, _VEC_NORMALIZE)
        if content is None:
            raise ValueError(f"{path} lacks the statistics of the run's VecNormalize")
        saved = vars(pickle.loads(content))
        vars(normaliser).update({name: saved[name] for name in ("obs_rms", "ret_rms") if name in saved})
    content = read_member(path, _ENV_STATISTICS)
    if content is not None:
        for name, values in pickle.loads(content).items():
            for index, value in enumerate(values):
                env.env_method("set_wrapper_attr", name, value, indices=index)


def restore_search_point(agent: Any) -> None:
    """sb3-contrib's ARS searches around `weights`, which its `load` puts back to their first values."""
    if any(kind.__name__ == "ARS" for kind in type(agent).__mro__):
        agent.weights = th.nn.utils.parameters_to_vector(agent.policy.parameters()).detach()
