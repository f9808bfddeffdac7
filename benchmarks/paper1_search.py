"""The search for the constants that paper 1 leaves open. It is the same for all five variants.

python benchmarks/paper1_search.py    writes paper1_tuned.json; started again, it goes on where it stopped

CMA-ES tries 288 settings for each variant, on short runs. One run is too noisy to choose by, so no tried
setting is chosen: the finalists are the centres of the search after each stage, and where it began. They
compete on whole runs and new seeds. The recipes in agents/recipes/paper1.py hold the winners.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cmaes import CMA

from agents.recipes.recipe import Recipe
from agents.runs.figures import MEAN_WINDOW
from agents.studies.published.paper1 import VARIANTS
from agents.studies.records import Record
from agents.studies.runner import run_variants

TUNED = Path(__file__).with_name("paper1_tuned.json")
RECORDS = Path("results/records")
STAGE_EPISODES = (200, 400, 800)
GENERATIONS_A_STAGE = 4
POPULATION = 24
FINAL_EPISODES = 2000
FINAL_SEEDS = range(2000, 2005)
FIRST_SEED = 1000  # each generation has the next
FIRST_SPREAD = 0.4  # of the way from the start to a bound
EPISODE_STEPS = 1000
WORST_RETURN = -1000.0


class Range(NamedTuple):
    """From `start / factor` to `start * factor`, on a log scale."""

    start: float
    factor: float


SPACE = {
    "learning_rate": Range(0.17, 8),
    "critic_learning_rate": Range(0.029, 4),
    "1 - gamma": Range(0.0077, 4),
    "1 - trace_decay": Range(0.02, 5),
    "noise": Range(3.9, 3),
    "1 - noise_correlation": Range(0.022, 5),
    "width": Range(0.525, 1.8),
    "position": Range(3.3, 2),
    "speed": Range(4.6, 2),
    "spin": Range(10.1, 2),
    # Without the autoencoder these two change nothing.
    "encoder_learning_rate": Range(1e-3, 10),
    "hidden_units": Range(24, 2),
}

Settings = dict[str, Any]
# Scores each variant's candidates, on these seeds and this many episodes.
Scorer = Callable[[Mapping[str, list[Settings]], Sequence[int], int], dict[str, list[float]]]


def settings_at(point: np.ndarray, variant: str) -> Settings:
    """`point` has a coordinate from -1 to 1 for each range of `SPACE`."""
    settings: Settings = {}
    for (name, (start, factor)), coordinate in zip(SPACE.items(), point, strict=True):
        value = float(f"{start * factor**coordinate:.3g}")
        settings[name.removeprefix("1 - ")] = round(1 - value, 6) if name.startswith("1 - ") else value
    ends = settings.pop("position"), settings.pop("speed"), math.pi, settings.pop("spin")
    settings |= {
        "input_ranges": [(-end, end) for end in ends],
        "hidden_units": round(settings["hidden_units"]),
    }
    return {name: value for name, value in settings.items() if name in VARIANTS[variant].defaults()}


def peak(record: Record) -> float:
    """The objective: the highest that the mean of 100 episodes gets, the line in the paper's Fig. 4.

    The last mean would favour steady settings, and the best episode wild ones. The claims are about both.
    """
    return (
        WORST_RETURN if record.error else float(record.episodes["return"].rolling(MEAN_WINDOW).mean().max())
    )


def mean_peaks(
    candidates: Mapping[str, list[Settings]], seeds: Sequence[int], episodes: int
) -> dict[str, list[float]]:
    length = {"total_timesteps": episodes * EPISODE_STEPS, "evaluate_every": episodes}
    recipes: dict[str, Recipe] = {
        f"{variant} {index}": VARIANTS[variant].replace(**settings, **length)
        for variant, tried in candidates.items()
        for index, settings in enumerate(tried)
    }
    results = run_variants(recipes, seeds, RECORDS)
    if results.failures:
        raise RuntimeError(f"some runs gave no result, and will be tried again: {results.failures}")
    peaks = {label: float(np.mean([peak(run) for run in runs])) for label, runs in results.records.items()}
    return {
        variant: [peaks[f"{variant} {index}"] for index in range(len(tried))]
        for variant, tried in candidates.items()
    }


def evolve(optimisers: Mapping[str, CMA], score: Scorer, seed: int, episodes: int) -> None:
    """One generation of every variant."""
    points = {variant: [cma.ask() for _ in range(POPULATION)] for variant, cma in optimisers.items()}
    tried = {variant: [settings_at(point, variant) for point in points[variant]] for variant in points}
    for variant, peaks in score(tried, [seed], episodes).items():
        optimisers[variant].tell([(point, -peak) for point, peak in zip(points[variant], peaks, strict=True)])
        print(f"seed {seed}, {episodes} episodes, {variant}: median peak {np.median(peaks):.0f}", flush=True)


def search(score: Scorer = mean_peaks) -> dict[str, list[dict[str, Any]]]:
    """Each variant's finalists, the winner first."""
    start = np.zeros(len(SPACE))
    bounds = np.tile([-1.0, 1.0], (len(SPACE), 1))
    optimisers = {
        variant: CMA(start.copy(), FIRST_SPREAD, bounds, seed=0, population_size=POPULATION)
        for variant in VARIANTS
    }
    finalists = {variant: [settings_at(start, variant)] for variant in VARIANTS}
    for stage, episodes in enumerate(STAGE_EPISODES):
        for generation in range(GENERATIONS_A_STAGE):
            evolve(optimisers, score, FIRST_SEED + stage * GENERATIONS_A_STAGE + generation, episodes)
        for variant, cma in optimisers.items():
            finalists[variant].append(settings_at(cma.mean, variant))
    return {
        variant: [
            {"stage": stage, "mean peak": round(peaks[stage], 1), "settings": finalists[variant][stage]}
            for stage in np.argsort(peaks)[::-1].tolist()
        ]
        for variant, peaks in score(finalists, FINAL_SEEDS, FINAL_EPISODES).items()
    }


if __name__ == "__main__":
    TUNED.write_text(json.dumps(search(), indent=1) + "\n")
