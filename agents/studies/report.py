"""The tables and the figure that every study gets."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agents.common.storage import if_writable, replacing
from agents.studies import measures
from agents.studies.measures import each, median_interval
from agents.studies.records import Record
from agents.training.figures import panels, running_mean

Records = dict[str, list[Record]]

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


def summary_table(records: Records) -> str:
    rows = []
    for label, runs in records.items():
        last, greedy, first, solved = (each(measure, runs) for measure in _MEASURES)
        returns = [median_interval(last, missing="no episode ended"), median_interval(greedy)]
        if measures.have_verdicts(runs):
            rows.append([label, *returns, median_interval(first), measures.share_interval(solved)])
        else:
            rows.append([label, *returns, "no verdict", "no verdict"])
    return markdown_table(["variant", *_COLUMNS], rows)


def _measured(run: Record, judged: bool) -> dict[str, Any]:
    cells = [measure(run) for measure in _MEASURES]
    return dict(zip(_COLUMNS, cells if judged else [*cells[:2], None, None], strict=True))


def save_runs_csv(path: Path, records: Records, files: dict[tuple[str, int], Path]) -> None:
    rows = [
        {
            "variant": re.sub(r"^(?=\s*[=+\-@])", "'", label),  # or a spreadsheet would run it as a formula
            "seed": run.seed,
            **_measured(run, measures.have_verdicts(runs)),
            "seconds": measures.seconds(run),
            "error": run.error,
            "record": files[label, run.seed].name,
        }
        for label, runs in records.items()
        for run in runs
    ]
    with if_writable(path), replacing(path) as file:
        pd.DataFrame(rows).to_csv(file, index=False)


def draw_spread(axes: Any, curves: list[pd.Series], colour: str, label: str) -> None:
    """The median over seeds, with the middle half and the whole range as bands."""
    table = pd.concat(curves, axis=1).sort_index().ffill()
    if table.empty:
        return
    low, lower, median, upper, high = table.astype(float).quantile([0, 0.25, 0.5, 0.75, 1], axis=1).to_numpy()
    axes.fill_between(table.index, low, high, color=colour, alpha=0.12, lw=0)
    axes.fill_between(table.index, lower, upper, color=colour, alpha=0.25, lw=0)
    axes.plot(table.index, median, color=colour, lw=1.2, label=label)


def training_curves(runs: list[Record]) -> list[pd.Series]:
    return [running_mean(run.episodes).set_axis(run.episodes["episode"]) for run in runs]


def save_curves(path: Path, records: Records) -> None:
    columns = min(len(records), 4 if len(records) in (4, 7, 8) else 3)
    size = (3.6, 2.7) if columns > 1 else (6.0, 4.0)
    one_env = len({runs[0].settings["env_id"] for runs in records.values()}) == 1
    with panels(path, math.ceil(len(records) / columns), columns, size, sharey=one_env) as grid:
        for axes, (label, runs) in zip(grid.flat, records.items(), strict=False):
            greedy = [run.evaluations.groupby("episode")["return"].last() for run in runs]
            draw_spread(axes, training_curves(runs), "saddlebrown", "training, mean of 100")
            draw_spread(axes, greedy, "C2", "without exploration")
            axes.set(title=f"{label} ({len(runs)} seeds)", xlabel="episode", ylabel="return")
        grid[0, 0].figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        for axes in np.ravel(grid)[len(records) :]:
            axes.remove()
