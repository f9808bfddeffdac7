"""What the tables and figures call a variant and its env. A changed env never goes by its plain id."""

from collections.abc import Mapping, Sequence

from agents.recipes.recipe import Recipe


def pair_label(name: str, env_id: str) -> str:
    """The label of one recipe on one env, in a comparison."""
    return f"{name} on {env_id}"


def name_in(label: str, recipe: Recipe) -> str:
    """The name in a `pair_label`. Any other label comes back as it is."""
    return str(label).removesuffix(pair_label("", recipe.env_id))


def _changes(recipe: Recipe) -> dict[str, str]:
    return {name: f"{name}={value}" for name, value in sorted(recipe.env_kwargs.items())}


def _with(text: str, changes: Mapping[str, str]) -> str:
    return f"{text} with {', '.join(changes.values())}" if changes else text


def env_label(recipe: Recipe) -> str:
    """The env that the recipe is scored on, as "CartQuadruplePoleSwingUp-v0 with n_links=5"."""
    return _with(recipe.env_id, _changes(recipe))


def variant_label(label: str, recipe: Recipe) -> str:
    """The label, and the env's changes if it ends with the env's id."""
    text = str(label)
    return _with(text, _changes(recipe)) if text.endswith(recipe.env_id) else text


def shared_env_label(recipes: Sequence[Recipe]) -> str:
    """For recipes on one id: the changes that all of them make, and the names of the others."""
    first, *others = map(_changes, recipes)
    shared = {name: text for name, text in first.items() if all(other.get(name) == text for other in others)}
    differing = sorted({name for recipe in recipes for name in recipe.env_kwargs} - shared.keys())
    label = _with(recipes[0].env_id, shared)
    return f"{label}; the variants differ in {', '.join(differing)}" if differing else label
