"""Where a run's recipe came from, so that a resume can tell whether it is given the same one."""

import json
import pickle
from typing import Any, NamedTuple

import cloudpickle

from agents.recipes.description import describe_recipe, fingerprint
from agents.recipes.recipe import Recipe
from agents.recipes.user_files import RecipeFile


class Origin(NamedTuple):
    """These are keys of `run.json`. All are None for one of our own recipes."""

    code_folder: str | None = None  # of the user's file, where the modules that it imports may lie
    code_file: str | None = None
    recipe_hash: str | None = None  # of the user's recipe, before any override

    @classmethod
    def of(cls, recipe: str | Recipe, file: RecipeFile | None) -> "Origin":
        if not isinstance(recipe, Recipe):
            return cls()
        if file is None:
            return cls(recipe_hash=hash_of(recipe))
        return cls(str(file.path.parent), file.path.name, hash_of(recipe))

    def is_file(self, file: RecipeFile) -> bool:
        return (self.code_folder, self.code_file) == (str(file.path.parent), file.path.name)


def hash_of(recipe: Recipe) -> str:
    return fingerprint(json.dumps(describe_recipe(recipe)))


def differences(recipe: Recipe, other: Recipe) -> list[str]:
    """The names of the fields and settings in which two recipes differ, by value or by code."""
    values = _flat_description(recipe)
    other_values = _flat_description(other)
    return sorted(name for name in values | other_values if values.get(name) != other_values.get(name))


def _flat_description(recipe: Recipe) -> dict[str, Any]:
    stored = pickle.loads(cloudpickle.dumps(recipe))  # storing a function changes its fingerprint
    description = describe_recipe(stored)
    return description.pop("settings") | description
