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
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    episodes: pd.DataFrame
    evaluations: pd.DataFrame
    # `heights` and `actions` of each evaluation's first episode, and whatever the probe measured
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    error: str | None = None  # why it stopped early, if it diverged
    # See provenance.py. The oldest records have none.
    sources: dict[str, list[str]] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """Plain JSON and arrays, which any version of pandas and NumPy can read."""
        facts = {name: getattr(self, name) for name in ("seed", "settings", "versions", "error", "sources")}
        tables = {name: getattr(self, name).to_dict("list") for name in ("episodes", "evaluations")}
        text, file = json.dumps({"format_version": FORMAT_VERSION, **facts, **tables}), io.BytesIO()
        np.savez_compressed(file, record=np.frombuffer(text.encode(), np.uint8), **self.arrays)  # type: ignore[arg-type]
        return file.getvalue()

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> "Record":
        return cls.from_bytes(Path(path).read_bytes(), path)

    @classmethod
    def from_bytes(cls, content: bytes, path: object = "a worker's record") -> "Record":
        with reading(path):
            arrays = dict(np.load(io.BytesIO(content)))
            facts = json.loads(arrays.pop("record").tobytes())
        check_format_version(facts.pop("format_version"), path)
        tables = {name: pd.DataFrame(facts[name]) for name in ("episodes", "evaluations")}
        return cls(**facts | tables, arrays=arrays)


Records = dict[str, list[Record]]  # by the variants' labels
