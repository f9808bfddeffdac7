"""Applies a user's overrides to the fields of a recipe."""

import itertools
import pkgutil
from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.buffers import ReplayBuffer

from agents.dqn.top_episodes import TopEpisodesReplayBuffer

Path = list[str]  # the keys that lead from the recipe's fields to one value

_SHORT_NAMES = {"ReplayBuffer": ReplayBuffer, "TopEpisodesReplayBuffer": TopEpisodesReplayBuffer}
_ENDINGS_OF_CODE = ("_class", "_fn", "_wrapper", "algorithm")  # such a setting takes "module:Name"
_BUFFER_CLASS = ["settings", "replay_buffer_class"]
_BUFFER_KWARGS = ["settings", "replay_buffer_kwargs"]


def overridden(fields: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """New fields. A name that is not a field's is that of a setting, and a dot reaches into a dict."""
    paths = {name: _path(name, fields) for name in overrides}
    _refuse_set_twice(paths, overrides)
    # A dict before its entries, and a buffer's class before its arguments.
    for name in sorted(paths, key=lambda name: (len(paths[name]), paths[name] != _BUFFER_CLASS)):
        value = overrides[name]
        if isinstance(value, str) and name.endswith(_ENDINGS_OF_CODE):
            value = _resolve(name, value)
        if paths[name] == _BUFFER_CLASS and value is not fields["settings"].get("replay_buffer_class"):
            fields = _with(fields, _BUFFER_KWARGS, {})  # they were the old class's
        fields = _with(fields, paths[name], value)
    return fields


def _path(name: str, fields: Mapping[str, Any]) -> Path:
    keys = name.split(".")
    return keys if keys[0] in fields else ["settings", *keys]


def _refuse_set_twice(paths: Mapping[str, Path], overrides: Mapping[str, Any]) -> None:
    for outer, inner in itertools.permutations(paths, 2):
        depth = len(paths[outer])
        if paths[inner][:depth] == paths[outer] and _holds(overrides[outer], paths[inner][depth:]):
            raise ValueError(f"{inner} is set twice: {outer} sets it too")


def _holds(value: Any, path: Path) -> bool:
    """Whether `path` leads to something within `value`."""
    for key in path:
        if not (isinstance(value, Mapping) and key in value):
            return False
        value = value[key]
    return True


def _with(mapping: Mapping[str, Any], path: Path, value: Any) -> dict[str, Any]:
    """A copy that has `value` at the end of `path`."""
    key, *rest = path
    if not rest:
        return {**mapping, key: value}
    inner = mapping.get(key) or {}
    if not isinstance(inner, Mapping):
        raise TypeError(f"{key} is not a dict, so {'.'.join(path)} cannot be set")
    return {**mapping, key: _with(inner, rest, value)}


def _resolve(setting: str, name: str) -> Any:
    try:
        return _SHORT_NAMES.get(name) or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{setting}: cannot find {name}; name it as module:Class") from error
