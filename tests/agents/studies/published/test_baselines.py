from agents.recipes.catalogue import get_recipe
from agents.studies import STUDIES
from tests.helpers import IDS


def test_the_baselines_study_has_the_recipes_that_train_runs_on_every_id():
    study = STUDIES["baselines"]
    for env_id in IDS:
        for name in ("ppo", "sac", "fast-ppo"):
            assert study.variants[f"{name} on {env_id}"] == get_recipe(name, env_id=env_id)
    assert study.shortened().seconds == study.seconds / 25
