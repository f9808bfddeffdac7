"""General-purpose algorithms and our best recipe on every id, with the same CPU time for each."""

from agents.recipes import baselines
from agents.recipes.catalogue import BEST_RECIPES, RECIPES
from agents.recipes.recipe import Recipe
from agents.studies.comparison import Comparison
from agents.studies.labels import pair_label
from agents.studies.measures import FRESH_SEED

SECONDS = 10.0


def _variants() -> dict[str, Recipe]:
    variants = {}
    for env_id, best in BEST_RECIPES.items():
        for name, recipe in baselines.RECIPES.items():
            variants[pair_label(name, env_id)] = recipe.replace(env_id=env_id)
        variants[pair_label("our best, tuned", env_id)] = RECIPES[best].replace(evaluate_every=None)
    return variants


STUDIES = [
    Comparison(
        "baselines",
        _variants(),
        range(FRESH_SEED, FRESH_SEED + 3),
        "Untuned PPO, SAC and FastPPO beside our tuned recipes, on every id",
        seconds=SECONDS,
    )
]
