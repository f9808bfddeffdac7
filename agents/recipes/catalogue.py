"""The named recipes."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.recipes import actor_critics, baselines, dqn, imitation, paper1, real_ai_gym, swing_ups
from agents.recipes.recipe import Recipe
from pendulum_envs.checks import check_choice

RECIPES: dict[str, Recipe] = {
    name: recipe
    for family in (actor_critics, dqn, paper1, swing_ups, real_ai_gym, imitation, baselines)
    for name, recipe in family.RECIPES.items()
}


def get_recipe(recipe: str | Recipe, **overrides: Any) -> Recipe:
    if not isinstance(recipe, Recipe):
        check_choice("the recipe", recipe, RECIPES)
        if recipe in baselines.RECIPES:
            return baselines.fitted(RECIPES[recipe], overrides)
        recipe = RECIPES[recipe]
    return recipe.replace(**overrides)


def make_agent(name: str | Recipe, seed: int | None = None, **overrides: Any) -> BaseAlgorithm:
    """A recipe, built: an ordinary SB3 agent with its env. See `Recipe.replace` for the overrides."""
    return get_recipe(name, **overrides).build(seed)
