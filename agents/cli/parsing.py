"""Settings as people type them."""

import ast
import math
import re
from collections.abc import Iterable
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf, "-inf": -math.inf}
_PIECES = re.compile(r"""  "(?:\\.|[^"])*"  |  '(?:\\.|[^'])*'  |  .  """, re.VERBOSE | re.DOTALL)


def _split_outside_brackets(text: str, separator: str) -> list[str]:
    parts = [""]
    depth = 0
    for piece in _PIECES.findall(text):  # a quoted text, or one character
        depth += (piece in "[({") - (piece in "])}")
        if depth < 0:
            break
        if piece == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    if depth:
        raise ValueError(f"the brackets of {text!r} do not match")
    return [part.strip() for part in parts if part.strip()]


def _parse_list(text: str) -> list[Any]:
    return [parse_value(part) for part in _split_outside_brackets(text, ",")]


def _parse_entry(text: str) -> tuple[Any, Any]:
    key, *rest = _split_outside_brackets(text, ":") or [""]
    if not rest:
        raise ValueError(f"expected KEY: VALUE, got {text!r}")
    return parse_value(key), parse_value(":".join(rest))


def parse_value(text: str) -> Any:
    """A Python literal, in which words need no quotes. `1e6` is a whole number, as a count must be."""
    text = text.strip()
    parts = _split_outside_brackets(text, ",")
    brackets = text[:1] + text[-1:]
    inside = text[1:-1]
    if len(parts) > 1:
        return tuple(map(parse_value, parts))
    if brackets == "[]":
        return _parse_list(inside)
    if brackets == "()":
        return tuple(_parse_list(inside))
    if brackets == "{}":
        return _unique(map(_parse_entry, _split_outside_brackets(inside, ",")))
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
    is_a_count = isinstance(value, float) and "e" in text.lower() and value.is_integer()
    return int(value) if is_a_count else value


def _split(item: str) -> tuple[str, str]:
    name, equals, value = item.partition("=")
    if not (equals and name.strip() and value.strip()):
        raise ValueError(f"expected NAME=VALUE, got {item!r}")
    return name.strip(), value


def parse_settings(items: list[str] | None) -> dict[str, Any]:
    """Each item is `NAME=VALUE`."""
    return _unique((name, parse_value(value)) for name, value in map(_split, items or []))


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    values: dict[Any, Any] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise ValueError(f"{name} is set twice: to {values[name]!r} and to {value!r}")
    return values


def parse_grid(items: list[str] | None) -> dict[str, list[Any]]:
    """`NAME=A,B,C`, where a comma inside brackets belongs to its value. A name given again adds values."""
    choices: dict[str, list[Any]] = {}
    for name, text in map(_split, items or []):
        choices.setdefault(name, []).extend(_parse_list(text))
    return choices
