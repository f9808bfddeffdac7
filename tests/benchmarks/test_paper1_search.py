"""The search behind paper 1's recipes: it is equal, it finds the best, and the recipes are its winners."""

import collections
import importlib.util
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agents.studies import STUDIES
from agents.studies.published.paper1 import ABC, PLAIN, VARIANTS
from agents.studies.records import Record

_spec = importlib.util.spec_from_file_location(
    "paper1_search", Path(__file__).parents[2] / "benchmarks" / "paper1_search.py"
)
search = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(search)

BEST_RATES = dict(zip(VARIANTS, (0.04, 0.08, 0.3, 0.5, 0.8), strict=True))


def noisy_scorer(calls):
    """Each variant has a best actor rate of its own, and nothing else matters."""
    rng = np.random.default_rng(0)

    def score(candidates, seeds, episodes):
        calls.append((candidates, list(seeds), episodes))
        return {
            variant: [
                -abs(np.log(settings["learning_rate"] / BEST_RATES[variant]))
                + rng.normal(0, 0.3 / len(seeds))
                for settings in tried
            ]
            for variant, tried in candidates.items()
        }

    return score


def test_every_variant_gets_288_settings_from_the_same_start_and_finds_its_own_best():
    calls = []
    found = search.search(noisy_scorer(calls))
    *generations, (_, final_seeds, final_episodes) = calls
    counts = collections.Counter()
    for candidates, _, _ in generations:
        counts.update({variant: len(tried) for variant, tried in candidates.items()})
    assert counts == dict.fromkeys(VARIANTS, 288)
    first = generations[0][0]
    for tried in first.values():
        assert all(ours.items() <= full.items() for ours, full in zip(tried, first[ABC], strict=True))
    seeds = [seed for _, used, _ in calls for seed in used]
    assert len(set(seeds)) == len(seeds) and not set(seeds) & set(range(100, 1000))
    assert len(final_seeds) > 1 and final_episodes == 2000
    for variant, (winner, *_) in found.items():
        assert abs(np.log(winner["settings"]["learning_rate"] / BEST_RATES[variant])) < 0.35


def test_a_search_started_again_asks_for_the_same_runs():
    first, second = [], []
    assert search.search(noisy_scorer(first)) == search.search(noisy_scorer(second))
    assert first == second


def test_the_objective_minds_neither_a_later_fall_nor_one_lucky_episode():
    def peak(returns, error=None):
        return search.peak(Record(0, {}, {}, pd.DataFrame({"return": returns}), pd.DataFrame(), error=error))

    assert peak([-400] * 100 + [-900] * 100) == peak([-900] * 100 + [-400] * 100) == -400
    assert peak([-100] + [-600] * 199) == -595
    assert peak([-100] * 200, "it diverged") == -1000


@pytest.mark.parametrize("corner", [-1.0, 1.0])
def test_the_corners_of_the_space_run(corner):
    point = np.full(len(search.SPACE), corner)
    for variant, recipe in VARIANTS.items():
        assert recipe.replace(**search.settings_at(point, variant)).build(0).learn(1000).num_timesteps == 1000


def test_the_search_leaves_alone_what_the_paper_fixes():
    fixed = {"update": "paper", "grid": 5, "total_timesteps": 2_000_000}
    encoded = {"latent_dim": 3, "code_grid": 7, "train_states": 1000, "buffer_states": 100_000}
    for variant, recipe in VARIANTS.items():
        searched = recipe.replace(**search.settings_at(np.ones(len(search.SPACE)), variant))
        assert searched == searched.replace(**fixed, **({} if variant == PLAIN else encoded))


def test_the_study_runs_the_winners_on_30_seeds_kept_from_tuning():
    study = STUDIES["paper1"]
    assert len(study.seeds) == 30 and set(study.seeds) <= set(range(100, 1000))
    tuned = json.loads(search.TUNED.read_text())
    for variant, recipe in study.variants.items():
        winner = max(tuned[variant], key=lambda finalist: finalist["mean peak"])["settings"]
        assert recipe == recipe.replace(
            **winner | {"input_ranges": [tuple(ends) for ends in winner["input_ranges"]]}
        )
