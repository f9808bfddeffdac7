"""The labels of a comparison's variants, which its tables and figures take apart again."""

from agents.recipes.recipe import Recipe


def pair_label(name: str, env_id: str) -> str:
    return f"{name} on {env_id}"


def name_in(label: str, recipe: Recipe) -> str:
    """What stays the same from env to env. Any other study's label comes back as it is."""
    return label.removesuffix(pair_label("", recipe.env_id))
