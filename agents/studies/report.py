"""The tables that every study gets."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from agents.common.storage import if_writable, replacing
from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import training_note
from agents.studies import measures
from agents.studies.measures import each, median_interval
from agents.studies.records import Record, Records

_COLUMNS = [
    "last 100 training episodes",
    "final greedy return",
    "first solved at episode",
    "solved at the end",
]
_MEASURES = (measures.last_mean, measures.greedy_return, measures.first_solved, measures.ends_solved)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (re.sub(r"([\\|<`*]|(?<=\])\()", r"\\\1", " ".join(str(cell).split())) for cell in cells)
        return f"| {' | '.join(texts)} |\n"

    return line(header) + line(["---"] * len(header)) + "".join(map(line, rows))


def caption(records: Records) -> str:
    if min(map(len, records.values())) >= measures.SEEDS_FOR_95:
        return "Medians and shares over seeds, with 95% intervals."
    return (
        f"Medians and shares over seeds. Below {measures.SEEDS_FOR_95} seeds, a median comes with the whole "
        "range and the chance that it covers the true median. The other intervals are exact, at 0.95."
    )


def summary_table(records: Records, recipes: Mapping[str, Recipe]) -> str:
    rows = []
    for label, runs in records.items():
        last, greedy, first, solved = (each(measure, runs) for measure in _MEASURES)
        returns = [median_interval(last, missing="no episode ended"), median_interval(greedy)]
        if note := training_note(recipes[label]):
            returns[0] += f"; {note}"
        if measures.have_verdicts(runs):
            rows.append([label, *returns, median_interval(first), measures.share_interval(solved)])
        else:
            rows.append([label, *returns, "no verdict", "no verdict"])
    return markdown_table(["variant", *_COLUMNS], rows)


def _measured(run: Record, judged: bool) -> dict[str, Any]:
    cells = [measure(run) for measure in _MEASURES]
    return dict(zip(_COLUMNS, cells if judged else [*cells[:2], None, None], strict=True))


def save_runs_csv(
    path: Path, records: Records, recipes: Mapping[str, Recipe], files: dict[tuple[str, int], Path]
) -> None:
    rows = [
        {
            "variant": re.sub(r"^(?=\s*[=+\-@])", "'", label),  # or a spreadsheet would run it as a formula
            "seed": run.seed,
            **_measured(run, measures.have_verdicts(runs)),
            "seconds": measures.seconds(run),
            "error": run.error,
            "record": files[label, run.seed].name,
            "env": recipes[label].env_id,
            "steps": measures.steps(run),
            "total_timesteps": run.settings["total_timesteps"],
            "training episodes": training_note(recipes[label]),
        }
        for label, runs in records.items()
        for run in runs
    ]
    with if_writable(path), replacing(path) as file:
        pd.DataFrame(rows).to_csv(file, index=False)
