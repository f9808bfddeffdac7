"""The tables that every study gets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from agents.common.storage import if_writable, replacing
from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import training_note
from agents.studies import measures
from agents.studies.escaping import csv_cell, markdown_cell
from agents.studies.labels import env_label, variant_label
from agents.studies.measures import SEEDS_FOR_95, Claim, Measurement, each, median_interval
from agents.studies.records import Record, Records

NO_VERDICT = "no verdict"
NEGLIGIBLE_OVERSHOOT = 0.001  # of a budget

# The columns that the summary and runs.csv share.
_TRAINING = "last 100 training episodes"
_GREEDY = "final greedy return"
_FIRST_SOLVED = "first solved at episode"
_ENDS_SOLVED = "solved at the end"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A table whose cells show their text as it is."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(markdown_cell, cells))} |\n" for cells in lines)


def caption(records: Records) -> str:
    """What the figures in the tables are, and how often their intervals hold."""
    counts = sorted({len(runs) for runs in records.values()})
    intervals = []
    for count in counts:
        if 1 < count < SEEDS_FOR_95:
            coverage = measures.range_coverage(count)
            intervals.append(
                f"the range of the {count} seeds, which covers the true median {coverage:.0%} of the time"
            )
    if counts[-1] >= SEEDS_FOR_95:
        intervals.append("a 95% interval")
    if intervals:
        medians = f"A figure is the median over seeds. Its brackets hold {', or '.join(intervals)}."
    else:
        medians = "Each figure is from one seed."
    return f"{medians} The brackets after a count of seeds hold the exact 95% interval of its share."


def with_overshoot(cell: str, runs: list[Record]) -> str:
    """A cell of scores, which says so if any came after noticeably more steps than the budget.

    Most algorithms finish the rollout that they are in, and a batch steps all its envs at once.
    """
    budget = runs[0].settings["total_timesteps"]
    taken = each(measures.steps, runs)
    if not (taken > budget * (1 + NEGLIGIBLE_OVERSHOOT)).any():
        return cell
    most = taken[taken > budget].max()
    up_to = "" if (taken == most).all() else "up to "
    return f"{cell}; after {up_to}{most:,.0f} steps, over the budget of {budget:,}"


def _summary_row(label: str, runs: list[Record], recipe: Recipe) -> list[str]:
    training = median_interval(each(measures.last_mean, runs), missing="no episode ended")
    note = training_note(recipe)
    if note:
        training += f"; {note}"
    greedy = with_overshoot(median_interval(each(measures.greedy_return, runs)), runs)
    first_solved = ends_solved = NO_VERDICT
    if measures.have_verdicts(runs):
        first_solved = median_interval(each(measures.first_solved, runs))
        ends_solved = measures.share_interval(each(measures.ends_solved, runs))
    return [variant_label(label, recipe), training, greedy, first_solved, ends_solved]


def summary_table(records: Records, recipes: Mapping[str, Recipe]) -> str:
    """A row for each variant."""
    rows = [_summary_row(label, runs, recipes[label]) for label, runs in records.items()]
    return markdown_table(["variant", _TRAINING, _GREEDY, _FIRST_SOLVED, _ENDS_SOLVED], rows)


def analysis_tables(rows: Sequence[Measurement | Claim]) -> list[str]:
    """A table of the measurements among `rows` and one of the claims, where there are any."""
    measurements = [row for row in rows if isinstance(row, Measurement)]
    claims = [row for row in rows if not isinstance(row, Measurement)]
    tables = []
    if measurements:
        tables.append(markdown_table(Measurement._fields, measurements))
    if claims:
        tables.append(markdown_table(Claim._fields, claims))
    return tables


def save_runs_csv(
    path: Path, records: Records, recipes: Mapping[str, Recipe], files: Mapping[tuple[str, int], Path]
) -> None:
    """A row for each run."""
    rows = []
    for label, runs in records.items():
        recipe = recipes[label]
        judged = measures.have_verdicts(runs)
        for run in runs:
            row = {
                "variant": variant_label(label, recipe),
                "seed": run.seed,
                _TRAINING: measures.last_mean(run),
                _GREEDY: measures.greedy_return(run),
                _FIRST_SOLVED: measures.first_solved(run) if judged else None,
                _ENDS_SOLVED: measures.ends_solved(run) if judged else None,
                "seconds": measures.seconds(run),
                "error": run.error,
                "record": files[label, run.seed].name,
                "env": env_label(recipe),
                "steps": measures.steps(run),
                "total_timesteps": run.settings["total_timesteps"],
                "training episodes": training_note(recipe),
            }
            rows.append({column: csv_cell(value) for column, value in row.items()})
    with if_writable(path), replacing(path) as file:
        pd.DataFrame(rows).to_csv(file, index=False)
