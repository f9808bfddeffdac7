"""A user's own recipe, named as `FILE.py:NAME`."""

import runpy
import sys
from pathlib import Path
from typing import NamedTuple

from agents.recipes.recipe import Recipe


class RecipeFile(NamedTuple):
    path: Path
    name: str  # of the variable that holds the recipe

    @classmethod
    def named_by(cls, reference: str | Recipe) -> "RecipeFile | None":
        """None for whatever else names a recipe, `module:Id` included."""
        if not isinstance(reference, str):
            return None
        file, _, name = reference.rpartition(":")
        path = Path(file).expanduser()
        return cls(path.resolve(), name) if path.suffix == ".py" or path.is_file() else None

    def load(self) -> Recipe:
        """Runs the file."""
        if not self.path.is_file():
            raise FileNotFoundError(f"there is no file {self.path}")
        sys.path.insert(0, str(self.path.parent))  # as when Python runs that file
        recipe = runpy.run_path(str(self.path)).get(self.name)
        if not isinstance(recipe, Recipe):
            raise ValueError(f"{self.path} defines no Recipe named {self.name}")
        return recipe


def read_if_file(reference: str | Recipe) -> str | Recipe:
    """The recipe of a `FILE.py:NAME`. Anything else comes back as it is."""
    file = RecipeFile.named_by(reference)
    return file.load() if file else reference
