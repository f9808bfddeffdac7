"""Checks a model file before SB3 opens it, since SB3 would run its code and fail obscurely."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from agents.common.storage import check_format_version, reading

ModelPath = str | Path | io.BufferedIOBase


def expanded(path: ModelPath) -> ModelPath:
    """With `~` as the home folder."""
    return Path(path).expanduser() if isinstance(path, str | Path) else path


def check_model_file(
    source: ModelPath, algorithm: type[BaseAlgorithm], policy: str | type[BasePolicy] | None = None
) -> dict[str, Any]:
    """Refuse a damaged file or another algorithm's, reading no code from it. Returns its raw attributes."""
    source = expanded(source)
    if isinstance(source, Path) and not source.is_file():
        source = f"{source}.zip"  # as SB3 does
    with reading(source), zipfile.ZipFile(source) as archive:
        damaged_member = archive.testzip()
        if damaged_member is not None:
            raise zipfile.BadZipFile(f"bad checksum in {damaged_member}")
        data = json.loads(archive.read("data"))
    wanted = getattr(algorithm, "algorithm_name", None)
    found = data.get("saved_by")
    policy_module = data.get("policy_class", {}).get("__module__", "")
    fits = found == wanted
    if fits and wanted is None and policy is not None:
        # SB3's own files name no algorithm, but their policy's module tells.
        policy_class = algorithm.policy_aliases.get(policy, policy)  # type: ignore[arg-type]
        fits = policy_module == policy_class.__module__
    if not fits:
        raise ValueError(
            f"{source} is another algorithm's model: it is from {found or policy_module}, "
            f"not {algorithm.__name__}"
        )
    if wanted:
        check_format_version(data.get("format_version"), source)
    return data
