"""The evaluations of all variants overlaid, with a panel for each env."""

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import solved_return
from agents.runs.figures import COLOURS, SOLVED_LINE
from agents.studies import measures
from agents.studies.curves import (
    aligned,
    evaluation_curves,
    grid_shape,
    panel_inches,
    panel_list,
    shorten_numbers,
)
from agents.studies.escaping import one_line
from agents.studies.labels import name_in, shared_env_label
from agents.studies.records import Record, Records

Style = dict[str, Any]  # keyword arguments of a line

# By the name of the figure: the column of the evaluations that is its x axis, and that axis's label.
X_AXES = {
    "steps": ("timesteps", "environment steps"),
    "seconds": ("seconds", "CPU seconds of training"),
    "episodes": ("episode", "training episodes"),
}
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 1)))  # they tell the lines apart in grey too
_STAR: Style = {"marker": "*", "ms": 11, "mec": "white", "mew": 0.5, "ls": "", "zorder": 4}
_LOG_RATIO = 20  # a panel whose longest run is so many times its shortest gets a logarithmic axis


class _Panel(NamedTuple):
    """The variants on one id."""

    title: str
    lines: list[tuple[list[Record], Style]]  # each variant's runs, and how to draw them
    solved_level: float | None  # None unless all the variants have the same one

    @property
    def runs(self) -> list[Record]:
        return [run for runs, _ in self.lines for run in runs]


def _styles(recipes: Mapping[str, Recipe]) -> dict[str, Style]:
    """By `name_in`. All variants count, so that one that could not run does not shift the others' colours."""
    names = dict.fromkeys(name_in(label, recipe) for label, recipe in recipes.items())
    return {
        name: {"color": COLOURS[number % len(COLOURS)], "ls": _DASHES[number % len(_DASHES)]}
        for number, name in enumerate(names)
    }


def _panels(records: Records, recipes: Mapping[str, Recipe]) -> list[_Panel]:
    labels_by_id: dict[str, list[str]] = {}
    for label in records:
        labels_by_id.setdefault(recipes[label].env_id, []).append(label)
    styles = _styles(recipes)
    panels = []
    for labels in labels_by_id.values():
        title = one_line(shared_env_label([recipes[label] for label in labels]))
        lines = [(records[label], styles[name_in(label, recipes[label])]) for label in labels]
        levels = {solved_return(recipes[label]) for label in labels}
        panels.append(_Panel(title, lines, levels.pop() if len(levels) == 1 else None))
    return panels


def _median_solved_at(runs: list[Record], column: str = "episode") -> float:
    return float(np.median([measures.first_solved(run, column) for run in runs]))


def _draw_variant(axes: Axes, runs: list[Record], column: str, style: Style, floor: float) -> None:
    """The median, its interval and a star. Where a diverged seed opens the band, it goes down to `floor`."""
    xs, rows = aligned(evaluation_curves(runs, column), [bool(run.error) for run in runs])
    if len(xs) == 0:
        return
    median = np.median(rows, axis=0)
    low, high = np.maximum(measures.interval(rows), floor)
    if len(xs) == 1:  # a band would have no width
        axes.vlines(xs, low, high, color=style["color"], alpha=0.4, lw=3)
    axes.fill_between(xs, low, high, color=style["color"], alpha=0.18, lw=0)
    axes.plot(xs, median, marker="o", ms=3, markevery=[-1], **style)
    solved_at = _median_solved_at(runs, column)
    if math.isfinite(solved_at):
        axes.plot(solved_at, np.interp(solved_at, xs, median), color=style["color"], **_STAR)


def _scale_x_axis(axes: Axes, runs: list[Record], column: str) -> None:
    ends = [run.evaluations[column].max() for run in runs if not run.error]
    if not ends or max(ends) <= _LOG_RATIO * min(ends):
        axes.set_xlim(left=0)
        shorten_numbers(axes)
        return
    if column == "episode":  # an evaluation may come before any episode has ended, and 0 has no logarithm
        axes.set_xscale("symlog", linthresh=1)
        axes.set_xlim(left=0)
    else:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}" if column == "seconds" else EngFormatter(sep=""))


def _draw_panel(axes: Axes, panel: _Panel, column: str, xlabel: str) -> None:
    lowest_score = min((score for run in panel.runs for score in run.evaluations["return"]), default=0.0)
    for runs, style in panel.lines:
        _draw_variant(axes, runs, column, style, lowest_score)
    if panel.solved_level is not None:
        axes.axhline(panel.solved_level, **SOLVED_LINE)
    title = panel.title
    n_diverged = sum(bool(run.error) for run in panel.runs)
    if n_diverged:
        title += f" ({n_diverged} of {len(panel.runs)} runs diverged)"
    axes.set(title=title, xlabel=xlabel, ylabel="return without exploration")
    _scale_x_axis(axes, panel.runs, column)


def _legend_entries(records: Records, recipes: Mapping[str, Recipe], panels: list[_Panel]) -> list[Line2D]:
    shown = {name_in(label, recipes[label]) for label in records}
    entries = [
        Line2D([], [], label=textwrap.fill(one_line(name), 50), **style)
        for name, style in _styles(recipes).items()
        if name in shown
    ]
    if any(panel.solved_level is not None for panel in panels):
        entries.append(Line2D([], [], label='"solved" level', **SOLVED_LINE))
    if any(math.isfinite(_median_solved_at(runs)) for runs in records.values()):
        entries.append(Line2D([], [], label="first solved (median)", color="0.35", **_STAR))
    return entries


def _legend_title(records: Records) -> str:
    fewest = min(map(len, records.values()))
    most = max(map(len, records.values()))
    seeds = f"{most} seeds" if fewest == most else f"{fewest} to {most} seeds"
    if most == 1:
        return "one seed"
    if fewest >= measures.SEEDS_FOR_95:
        return f"median of {seeds}, with its 95% interval"
    if most < measures.SEEDS_FOR_95:
        return f"median and range of {seeds}"
    return f"median of {seeds}, with its 95% interval, or the range of under {measures.SEEDS_FOR_95}"


def _legend_size(labels: list[str], n_panels: int) -> tuple[int, float]:
    """How many columns of the legend fit under the panels, and its height in inches."""
    _, panel_columns = grid_shape(n_panels)
    panel_width, _ = panel_inches(panel_columns)
    lines = [line for label in labels for line in label.split("\n")]
    entry_width = 0.7 + 0.075 * max(map(len, lines))  # the handle, and then the letters
    columns = max(1, int(panel_columns * panel_width / entry_width))
    return columns, 0.2 * (1 + math.ceil(len(lines) / columns))


def save_overlays(folder: Path, records: Records, recipes: Mapping[str, Recipe]) -> None:
    """A figure for each of `X_AXES`, with a panel for each env and a line for each variant on it."""
    panels = _panels(records, recipes)
    entries = _legend_entries(records, recipes, panels)
    labels = [str(entry.get_label()) for entry in entries]
    legend_columns, legend_inches = _legend_size(labels, len(panels))
    for name, (column, xlabel) in X_AXES.items():
        with panel_list(folder / f"against-{name}.png", len(panels), legend_inches) as cells:
            for axes, panel in zip(cells, panels, strict=True):
                _draw_panel(axes, panel, column, xlabel)
            # Before 3.10, matplotlib leaves out a label that starts with "_", but not one that is set later.
            legend = cells[0].figure.legend(
                entries,
                ["label"] * len(entries),
                title=_legend_title(records),
                loc="outside lower center",
                ncols=legend_columns,
                handlelength=3,
            )
            for text, label in zip(legend.texts, labels, strict=True):
                text.set_text(label)
