"""What a recipe is, and the named ones."""

from agents.recipes.catalogue import RECIPES, get_recipe, make_agent
from agents.recipes.recipe import Recipe

__all__ = ["RECIPES", "Recipe", "get_recipe", "make_agent"]
