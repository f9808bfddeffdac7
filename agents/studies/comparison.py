"""A study of several recipes on several envs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agents.recipes.env_ids import check_episodes_end, find_env
from agents.recipes.recipe import Recipe
from agents.studies import measures
from agents.studies.labels import name_in, pair_label
from agents.studies.measures import each, median_interval
from agents.studies.records import Record
from agents.studies.report import markdown_table, summary_table
from agents.studies.runner import Results, grid
from agents.studies.study import Study


def _outcome(runs: list[Record]) -> str:
    score = median_interval(each(measures.greedy_return, runs))
    solved = sum(map(measures.ends_solved, runs))
    return f"{score}; {solved}/{len(runs)} solved" if measures.have_verdicts(runs) else score


@dataclass(frozen=True)
class Comparison(Study):
    """Its variants have a `pair_label` each. One that cannot be built is noted, and is no failure."""

    def _failures(self, results: Results) -> dict[tuple[str, int], str]:
        return {run: error for run, error in results.failures.items() if run[0] not in results.refusals}

    def _tables(self, results: Results) -> list[str]:
        records = results.finished()
        tables = [self._side_by_side(results)]
        if records:
            tables += [markdown_table(self._COSTS, [self._costs(*item) for item in records.items()])]
            tables += [summary_table(records, self.variants)]
        if results.refusals:
            tables += [markdown_table(["cannot run", "why"], list(results.refusals.items()))]
        return tables

    _COSTS = ("variant", "steps", "CPU seconds", "first solved at step", "first solved at CPU second")

    @staticmethod
    def _costs(label: str, runs: list[Record]) -> list[str]:
        spent = [median_interval(each(measure, runs)) for measure in (measures.steps, measures.seconds)]
        if not measures.have_verdicts(runs):
            return [label, *spent, "no verdict", "no verdict"]
        at_step = each(lambda run: measures.first_solved(run, "timesteps"), runs)
        at_second = each(lambda run: measures.first_solved(run, "seconds"), runs)
        return [label, *spent, median_interval(at_step), median_interval(at_second)]

    def _side_by_side(self, results: Results) -> str:
        rows: dict[str, dict[str, str]] = {}
        for label, recipe in self.variants.items():
            runs, name = results.records[label], name_in(label, recipe)
            cell = _outcome(runs) if runs else "cannot run" if label in results.refusals else "failed"
            rows.setdefault(recipe.env_id, {})[name] = cell
        names = list(dict.fromkeys(name for row in rows.values() for name in row))
        cells = [[env_id, *(row.get(name, "") for name in names)] for env_id, row in rows.items()]
        return markdown_table(["final greedy return", *names], cells)


def compare(
    name: str,
    recipes: Sequence[str] | Mapping[str, str | Recipe],
    envs: Sequence[str] = (),
    seeds: Sequence[int] = range(5),
    seconds: float | None = None,
    choices: Mapping[str, Sequence[Any]] | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> Comparison:
    """Each recipe on each env, or on its own if none is given. `choices` and `fixed` are as in `grid`.

    All are evaluated equally often, unless those two say otherwise.
    """
    choices, fixed = choices or {}, fixed or {}
    if isinstance(recipes, str) or not recipes:
        raise ValueError(f"recipes must be a list of names, or a dict of labels and recipes; got {recipes!r}")
    if not isinstance(recipes, Mapping):
        if not all(isinstance(recipe, str) for recipe in recipes):
            raise TypeError('a Recipe needs a label: pass a dict, as in {"ppo": "ppo", "mine": recipe}')
        recipes = {recipe: recipe for recipe in recipes}
    if isinstance(envs, str):
        raise TypeError(f"envs must be a list of ids, got {envs!r}")
    overridden = {*choices, *fixed}
    if envs and "env_id" in overridden:
        raise ValueError("env_id is set twice: as a setting, and by the envs to compare on")
    if seconds is not None and "total_timesteps" in overridden:
        raise ValueError("give a budget in steps or in seconds, not both")
    if "evaluate_every" not in overridden:
        fixed = {**fixed, "evaluate_every": None}
    variants = {}
    for on_env in [{"env_id": find_env(env_id)} for env_id in envs] or [{}]:
        for label, recipe in recipes.items():
            for chosen, variant in grid(recipe, choices, {**fixed, **on_env}).items():
                if on_env:
                    check_episodes_end(variant)
                variants[pair_label(f"{label}, {chosen}" if choices else label, variant.env_id)] = variant
    return Comparison(name, variants, seeds, seconds=seconds)
