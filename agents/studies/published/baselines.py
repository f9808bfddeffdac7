"""General-purpose algorithms and our best recipe on every id, with the same CPU time for each."""

from agents.recipes import baselines
from agents.recipes.catalogue import RECIPES
from agents.recipes.recipe import Recipe
from agents.studies.comparison import Comparison
from agents.studies.labels import pair_label
from agents.studies.measures import FRESH_SEED
from pendulum_envs import TASKS

SECONDS = 10.0
# One for each id. Each brings its own env.
BEST = (
    "ngnet",
    "dqn",
    "coupled-triple",
    "cart-double",
    "cart-triple",
    "cart-quadruple",
    "cart-triple-transitions",
    "acrobot",
    "pendubot",
    "furuta",
)


def _variants() -> dict[str, Recipe]:
    best = {RECIPES[name].env_id: RECIPES[name] for name in BEST}
    variants = {}
    for env_id in TASKS:
        for name, recipe in baselines.RECIPES.items():
            variants[pair_label(name, env_id)] = recipe.replace(env_id=env_id)
        if env_id in best:
            variants[pair_label("our best, tuned", env_id)] = best[env_id].replace(evaluate_every=None)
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
