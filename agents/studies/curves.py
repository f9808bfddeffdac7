"""Learning curves over seeds, with a panel for each variant."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import solved_return, training_note
from agents.runs.figures import (
    EVALUATION_COLOUR,
    SOLVED_LINE,
    TRAINING_COLOUR,
    panels,
    running_mean,
    window_for,
)
from agents.studies.escaping import one_line
from agents.studies.labels import variant_label
from agents.studies.records import Record, Records


def aligned(curves: Sequence[pd.Series], diverged: Sequence[bool] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Common x values, from where all curves have begun, and a row of each curve's values at them.

    Seeds are not measured at the same places, so each is interpolated between its own. After its end, one
    that diverged is at minus infinity, and any other stays where it was.
    """
    diverged = diverged or [False] * len(curves)
    curves = [curve.astype(float).groupby(level=0).last() for curve in curves]  # one value for each x
    all_xs = [curve.index.to_numpy(float) for curve in curves if len(curve)]
    if not all_xs:
        return np.empty(0), np.empty((len(curves), 0))
    latest_start = max(curve_xs[0] for curve_xs in all_xs)
    xs = np.unique(np.concatenate(all_xs))
    xs = xs[xs >= latest_start]

    rows = []
    for curve, has_diverged in zip(curves, diverged, strict=True):
        if len(curve):
            after_the_end = -np.inf if has_diverged else None
            rows.append(np.interp(xs, curve.index.to_numpy(float), curve, right=after_the_end))
        elif has_diverged:
            rows.append(np.full(len(xs), -np.inf))
    return xs, np.array(rows)


def draw_spread(axes: Axes, curves: list[pd.Series], colour: str, label: str) -> None:
    """The median over seeds, with the middle half and the whole range as bands."""
    xs, rows = aligned(curves)
    if len(xs) == 0:
        return
    lowest, lower, median, upper, highest = np.quantile(rows, [0, 0.25, 0.5, 0.75, 1], axis=0)
    if len(xs) == 1:  # a band would have no width
        axes.vlines(xs, lowest, highest, color=colour, alpha=0.25, lw=3)
    axes.fill_between(xs, lowest, highest, color=colour, alpha=0.12, lw=0)
    axes.fill_between(xs, lower, upper, color=colour, alpha=0.25, lw=0)
    axes.plot(xs, median, color=colour, lw=1.2, label=label, marker="o" if len(xs) == 1 else "", ms=3)


def _mean_window(runs: list[Record]) -> int:
    return window_for(int(np.median([len(run.episodes) for run in runs])))


def training_curves(runs: list[Record]) -> list[pd.Series]:
    """Each run's running mean of its training returns, by episode."""
    window = _mean_window(runs)
    return [running_mean(run.episodes, window).set_axis(run.episodes["episode"]) for run in runs]


def evaluation_curves(runs: list[Record], column: str) -> list[pd.Series]:
    """Each run's greedy returns, by that `column` of its evaluations."""
    return [run.evaluations.set_index(column)["return"] for run in runs]


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns for so many panels, which leave few cells empty."""
    if count == 4:
        columns = 2
    elif count in (7, 8) or count > 9:
        columns = 4
    else:
        columns = min(count, 3)
    return math.ceil(count / columns), columns


def panel_inches(columns: int) -> tuple[float, float]:
    return (3.6, 2.8) if columns > 1 else (5.5, 3.6)


@contextmanager
def panel_list(
    path: Path, count: int, legend_inches: float = 0, sharey: bool = False
) -> Iterator[list[Axes]]:
    """So many `panels`, row by row, with room for a legend below them."""
    rows, columns = grid_shape(count)
    width, height = panel_inches(columns)
    with panels(path, rows, columns, (width, height + legend_inches / rows), sharey=sharey) as grid:
        for axes in grid.flat[count:]:
            axes.remove()
        yield list(grid.flat[:count])


def shorten_numbers(axes: Axes) -> None:
    """A few ticks on the x axis, with 20k for 20000."""
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if axes.get_xlim()[1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_panel(axes: Axes, label: str, runs: list[Record], recipe: Recipe) -> None:
    window = _mean_window(runs)
    training = f"training, mean of {window}" if window > 1 else "training"
    draw_spread(axes, evaluation_curves(runs, "episode"), EVALUATION_COLOUR, "without exploration")
    draw_spread(axes, training_curves(runs), TRAINING_COLOUR, training)
    level = solved_return(recipe)
    if level is not None:
        axes.axhline(level, label=f"solved: {level:,g}", **SOLVED_LINE)

    seeds = f"{len(runs)}\N{NO-BREAK SPACE}{'seeds' if len(runs) > 1 else 'seed'}"
    xlabel = "episode"
    note = training_note(recipe)
    if note:
        xlabel += "\n" + textwrap.fill(f"(training: {note})", 40)
    axes.set(title=f"{one_line(variant_label(label, recipe))} ({seeds})", xlabel=xlabel, ylabel="return")
    shorten_numbers(axes)
    if axes.lines:
        axes.legend(fontsize=7, frameon=True, framealpha=0.7, edgecolor="none")


def save_curves(path: Path, records: Records, recipes: Mapping[str, Recipe]) -> None:
    """A panel for each variant, with its training episodes and its evaluations."""
    env_ids = {recipes[label].env_id for label in records}
    with panel_list(path, len(records), sharey=len(env_ids) == 1) as cells:
        for axes, (label, runs) in zip(cells, records.items(), strict=True):
            _draw_panel(axes, label, runs, recipes[label])
