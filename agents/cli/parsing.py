"""Recipes and settings as people type them."""

import ast
import runpy
import sys
from pathlib import Path
from typing import Any

from agents.recipe import Recipe
from agents.training.catalogue import get_recipe

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """A Python literal, or else the text itself. `1e6` is a whole number, as a count must be."""
    text = text.strip()
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
    return int(value) if isinstance(value, float) and "e" in text.lower() and value.is_integer() else value


def _split(item: str) -> tuple[str, str]:
    name, equals, value = item.partition("=")
    if not (equals and name.strip() and value.strip()):
        raise ValueError(f"expected NAME=VALUE, got {item!r}")
    return name.strip(), value


def parse_settings(items: list[str] | None) -> dict[str, Any]:
    return {name: parse_value(value) for name, value in map(_split, items or [])}


def parse_grid(items: list[str] | None) -> dict[str, list[Any]]:
    """`NAME=A,B,C`, where a comma inside brackets belongs to its value."""
    choices = {}
    for name, text in map(_split, items or []):
        literal = parse_value(f"[{text}]")
        bracketed = isinstance(literal, list) and any(mark in text for mark in "[({'\"")
        choices[name] = (
            literal if bracketed else [parse_value(part) for part in text.split(",") if part.strip()]
        )
    return choices


def code_folder(reference: str) -> str | None:
    file = reference.rpartition(":")[0]
    return str(Path(file).resolve().parent) if file else None


def find_recipe(reference: str) -> Recipe:
    """One of `RECIPES`, or the user's own as `FILE.py:NAME`."""
    file, colon, name = reference.rpartition(":")
    if not colon:
        return get_recipe(reference)
    if not Path(file).is_file():
        raise FileNotFoundError(f"there is no file {file}")
    sys.path.insert(0, str(code_folder(reference)))  # as when Python runs that file
    recipe = runpy.run_path(file).get(name)
    if not isinstance(recipe, Recipe):
        raise ValueError(f"{file} defines no Recipe named {name}")
    return recipe
