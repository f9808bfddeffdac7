"""The record that one run of a study leaves."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agents.common.storage import FORMAT_VERSION, check_format_version, reading, replacing


@dataclass
class Record:
    """What one run of a study leaves.

    :param seed: the run's
    :param settings: its recipe as plain JSON, with the algorithm's defaults filled in
    :param versions: of Python, and of the libraries that the run loaded
    :param episodes: a row for each training episode: `episode`, `timesteps`, `return` and `length`
    :param evaluations: a row for each evaluation: `episode`, `timesteps`, CPU `seconds` of training,
        `return`, `solved_share` and `solved`
    :param arrays: the `heights` and `actions` of each evaluation's first episode, and whatever the study's
        probe measured
    :param error: why the run stopped early, if it diverged
    :param sources: the file and the hash of each module that the run loaded. The oldest records have none
    """

    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    episodes: pd.DataFrame
    evaluations: pd.DataFrame
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    error: str | None = None
    sources: dict[str, list[str]] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """Plain JSON and arrays, which any version of pandas and NumPy can read."""
        fields = {
            "format_version": FORMAT_VERSION,
            "seed": self.seed,
            "settings": self.settings,
            "versions": self.versions,
            "error": self.error,
            "sources": self.sources,
            "episodes": self.episodes.to_dict("list"),
            "evaluations": self.evaluations.to_dict("list"),
        }
        text = np.frombuffer(json.dumps(fields).encode(), np.uint8)
        file = io.BytesIO()
        np.savez_compressed(file, record=text, **self.arrays)  # type: ignore[arg-type]
        return file.getvalue()

    def save(self, path: Path) -> None:
        """Write the record. A file that is there stays whole until the new one is.

        :param path: of the `.npz` file
        """
        with replacing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> "Record":
        """Read a record.

        :param path: of its `.npz` file
        """
        return cls.from_bytes(Path(path).expanduser().read_bytes(), path)

    @classmethod
    def from_bytes(cls, content: bytes, source: str | Path = "a worker's record") -> "Record":
        """The record that `to_bytes` was called on.

        :param content: what that returned
        :param source: what an error calls it
        """
        with reading(source):
            arrays = dict(np.load(io.BytesIO(content)))
            fields = json.loads(arrays.pop("record").tobytes())
        check_format_version(fields.pop("format_version"), source)
        fields["episodes"] = pd.DataFrame(fields["episodes"])
        fields["evaluations"] = pd.DataFrame(fields["evaluations"])
        return cls(**fields, arrays=arrays)


Records = dict[str, list[Record]]  # by the variants' labels
