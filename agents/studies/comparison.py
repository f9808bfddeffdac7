"""A study of several recipes on several envs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from agents.recipes.env_ids import RefusedError, check_episodes_end, find_env
from agents.recipes.recipe import Recipe
from agents.studies import measures
from agents.studies.labels import env_label, name_in, pair_label, variant_label
from agents.studies.measures import each, median_interval
from agents.studies.records import Record, Records
from agents.studies.report import NO_VERDICT, markdown_table, summary_table, with_overshoot
from agents.studies.runner import Results, grid
from agents.studies.study import Study

CANNOT_RUN = "cannot run"


class Misfit(NamedTuple):
    """A recipe that refuses an env's id, and so has no variant on it."""

    name: str
    env_id: str
    reason: str


@dataclass(frozen=True)
class Comparison(Study):
    """A study whose variants have a `pair_label` each. One that cannot be built is noted, and is no failure.

    :param misfits: the pairs that are known beforehand not to run
    """

    misfits: Sequence[Misfit] = ()

    def _results(self, folder: Path, workers: int | None, scheduler: str | None) -> Results:
        results = super()._results(folder, workers, scheduler)
        results.failures = {
            (label, seed): error
            for (label, seed), error in results.failures.items()
            if label not in results.refusals
        }
        for misfit in self.misfits:
            label = pair_label(misfit.name, misfit.env_id)
            results.records[label] = []
            results.refusals[label] = misfit.reason
        return results

    def _tables(self, results: Results) -> list[str]:
        records = results.finished()
        tables = [self._side_by_side(results)]
        if records:
            tables.append(self._costs(records))
            tables.append(summary_table(records, self.variants))
        if results.refusals:
            tables.append(self._refusals(results))
        return tables

    def _side_by_side(self, results: Results) -> str:
        """A row for each env, and a column for each recipe."""
        cells: dict[tuple[str, str], str] = {}
        for label, recipe in self.variants.items():
            if results.records[label]:
                cell = self._outcome(results.records[label])
            else:
                cell = CANNOT_RUN if label in results.refusals else "failed"
            cells[env_label(recipe), name_in(label, recipe)] = cell
        for misfit in self.misfits:
            cells[misfit.env_id, misfit.name] = CANNOT_RUN
        envs = dict.fromkeys(env for env, _ in cells)
        names = dict.fromkeys(name for _, name in cells)
        rows = [[env, *(cells.get((env, name), "") for name in names)] for env in envs]
        return markdown_table(["final greedy return", *names], rows)

    def _outcome(self, runs: list[Record]) -> str:
        cell = median_interval(each(measures.greedy_return, runs))
        if measures.have_verdicts(runs):
            cell += f"; {each(measures.ends_solved, runs).sum()}/{len(runs)} solved"
        # With a budget in seconds, the next table has the seconds that were really taken.
        return with_overshoot(cell, runs) if self.seconds is None else cell

    def _costs(self, records: Records) -> str:
        rows = []
        for label, runs in records.items():
            taken = each(measures.steps, runs)
            steps = f"{taken[0]:,.0f}" if (taken == taken[0]).all() else median_interval(taken)
            seconds = median_interval(each(measures.seconds, runs))
            steps_to_solve = seconds_to_solve = NO_VERDICT
            if measures.have_verdicts(runs):
                steps_to_solve = median_interval(each(measures.steps_to_solve, runs))
                seconds_to_solve = median_interval(each(measures.seconds_to_solve, runs))
            variant = variant_label(label, self.variants[label])
            rows.append([variant, steps, seconds, steps_to_solve, seconds_to_solve])
        header = ["variant", "steps", "CPU seconds", "first solved at step", "first solved at CPU second"]
        return markdown_table(header, rows)

    def _refusals(self, results: Results) -> str:
        rows = []
        for label, reason in results.refusals.items():
            recipe = self.variants.get(label)  # a misfit has none
            rows.append([variant_label(label, recipe) if recipe else label, reason])
        return markdown_table([CANNOT_RUN, "why"], rows)


def _by_name(recipes: Sequence[str] | Mapping[str, str | Recipe]) -> Mapping[str, str | Recipe]:
    if isinstance(recipes, str) or not recipes:
        raise ValueError(f"recipes must be a list of names, or a dict of labels and recipes; got {recipes!r}")
    if isinstance(recipes, Mapping):
        return recipes
    if not all(isinstance(recipe, str) for recipe in recipes):
        raise TypeError('a Recipe needs a label: pass a dict, as in {"ppo": "ppo", "mine": recipe}')
    return {recipe: recipe for recipe in recipes}


def _pairs(
    name: str, recipe: str | Recipe, choices: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any]
) -> dict[str, Recipe]:
    """One recipe's `grid`, with a `pair_label` for each variant."""
    variants = {}
    for chosen, variant in grid(recipe, choices, fixed).items():
        full_name = f"{name}, {chosen}" if choices else name
        variants[pair_label(full_name, variant.env_id)] = variant
    return variants


def compare(
    name: str,
    recipes: Sequence[str] | Mapping[str, str | Recipe],
    envs: Sequence[str] = (),
    seeds: Sequence[int] = range(5),
    seconds: float | None = None,
    choices: Mapping[str, Sequence[Any]] | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> Comparison:
    """A study of each recipe on each env. Its report says of a pair that does not fit that it cannot run.

    Every run is evaluated after each twentieth of its steps, unless an override sets `evaluate_every`.

    :param name: the study's, as in `Study`
    :param recipes: names of our recipes, or a dict from labels to names or to `Recipe` objects
    :param envs: their ids. Without any, each recipe runs on its own env
    :param seeds: those to run each pair on
    :param seconds: the same budget of CPU time for all. For the same steps, give `total_timesteps` in `fixed`
    :param choices: values to try in every recipe, as in `grid`
    :param fixed: overrides for every recipe, as in `grid`
    """
    recipes = _by_name(recipes)
    choices = choices or {}
    fixed = fixed or {}
    if isinstance(envs, str):
        raise TypeError(f"envs must be a list of ids, got {envs!r}")
    overridden = {*choices, *fixed}
    if envs and "env_id" in overridden:
        raise ValueError("env_id is set twice: as a setting, and by the envs to compare on")
    if seconds is not None and "total_timesteps" in overridden:
        raise ValueError("give a budget in steps or in seconds, not both")
    if "evaluate_every" not in overridden:
        fixed = {**fixed, "evaluate_every": None}

    variants: dict[str, Recipe] = {}
    misfits = []
    if not envs:
        for label, recipe in recipes.items():
            variants |= _pairs(label, recipe, choices, fixed)
    for env_id in map(find_env, envs):
        for label, recipe in recipes.items():
            try:
                pairs = _pairs(label, recipe, choices, {**fixed, "env_id": env_id})
            except RefusedError as refusal:
                misfits.append(Misfit(label, env_id, str(refusal)))
                continue
            for variant in pairs.values():
                check_episodes_end(variant)
            variants |= pairs
    return Comparison(name, variants, seeds, seconds=seconds, misfits=misfits)
