"""Learning curves over seeds: each variant by itself, and all of them overlaid."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from agents.recipes.recipe import Recipe
from agents.runs.curve_notes import solved_return, training_note
from agents.runs.figures import (
    COLOURS,
    EVALUATION_COLOUR,
    SOLVED_LINE,
    TRAINING_COLOUR,
    panels,
    running_mean,
    window_for,
)
from agents.studies import measures
from agents.studies.labels import name_in
from agents.studies.records import Record, Records

# By the name of the figure: the column of the evaluations that is its x axis, and that axis's label.
AXES = {
    "steps": ("timesteps", "environment steps"),
    "seconds": ("seconds", "CPU seconds of training"),
    "episodes": ("episode", "training episodes"),
}
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 1)))  # they tell the lines apart in grey too
_STAR: dict[str, Any] = {"marker": "*", "ms": 11, "mec": "white", "mew": 0.5, "ls": "", "zorder": 4}
_LOG_RATIO = 20  # a panel whose longest run is so many times its shortest gets a logarithmic axis


def aligned(curves: Sequence[pd.Series], diverged: Sequence[bool] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Common x values, from where all curves have begun, and a row of each curve's values at them.

    Seeds are not measured at the same places, so each is interpolated between its own. After its end, one
    that diverged is at minus infinity, and any other stays where it was.
    """
    diverged = diverged or [False] * len(curves)
    curves = [curve.astype(float).groupby(level=0).last() for curve in curves]
    if not (places := [curve.index.to_numpy(float) for curve in curves if len(curve)]):
        return np.empty(0), np.empty((len(curves), 0))
    xs = np.unique(np.concatenate(places))
    xs = xs[xs >= max(own[0] for own in places)]
    rows = [
        np.interp(xs, curve.index.to_numpy(float), curve, right=-np.inf if lost else None)
        if len(curve)
        else np.full(len(xs), -np.inf)
        for curve, lost in zip(curves, diverged, strict=True)
        if len(curve) or lost
    ]
    return xs, np.array(rows)


def draw_spread(axes: Any, curves: list[pd.Series], colour: str, label: str) -> None:
    """The median over seeds, with the middle half and the whole range as bands."""
    xs, rows = aligned(curves)
    if not len(xs):
        return
    low, lower, median, upper, high = np.quantile(rows, [0, 0.25, 0.5, 0.75, 1], axis=0)
    if len(xs) == 1:
        axes.vlines(xs, low, high, color=colour, alpha=0.25, lw=3)
    axes.fill_between(xs, low, high, color=colour, alpha=0.12, lw=0)
    axes.fill_between(xs, lower, upper, color=colour, alpha=0.25, lw=0)
    axes.plot(xs, median, color=colour, lw=1.2, label=label, marker="o" if len(xs) == 1 else "", ms=3)


def _window(runs: list[Record]) -> int:
    return window_for(int(np.median([len(run.episodes) for run in runs])))


def training_curves(runs: list[Record]) -> list[pd.Series]:
    window = _window(runs)
    return [running_mean(run.episodes, window).set_axis(run.episodes["episode"]) for run in runs]


def _evaluation_curves(runs: list[Record], column: str) -> list[pd.Series]:
    return [run.evaluations.set_index(column)["return"] for run in runs]


@contextmanager
def _row_by_row(path: Path, count: int, legend_inches: float = 0, **sharing: Any) -> Iterator[list[Any]]:
    columns = min(count, 2 if count == 4 else 4 if count in (7, 8) or count > 9 else 3)
    rows, (width, height) = math.ceil(count / columns), (3.6, 2.8) if columns > 1 else (5.5, 3.6)
    with panels(path, rows, columns, (width, height + legend_inches / rows), **sharing) as grid:
        for axes in grid.flat[count:]:
            axes.remove()
        yield list(grid.flat[:count])


def _shorten_numbers(axes: Any) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if axes.get_xlim()[1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def save_curves(path: Path, records: Records, recipes: Mapping[str, Recipe]) -> None:
    """A panel for each variant, with its training episodes and its evaluations."""
    one_env = len({recipes[label].env_id for label in records}) == 1
    with _row_by_row(path, len(records), sharey=one_env) as cells:
        for axes, (label, runs) in zip(cells, records.items(), strict=True):
            note, level = training_note(recipes[label]), solved_return(recipes[label])
            training = f"training, mean of {window}" if (window := _window(runs)) > 1 else "training"
            xlabel = "episode" + ("\n" + textwrap.fill(f"(training: {note})", 40) if note else "")
            draw_spread(axes, _evaluation_curves(runs, "episode"), EVALUATION_COLOUR, "without exploration")
            draw_spread(axes, training_curves(runs), TRAINING_COLOUR, training)
            if level is not None:
                axes.axhline(level, label=f"solved: {level:,g}", **SOLVED_LINE)
            seeds = f"{len(runs)}\N{NO-BREAK SPACE}{'seeds' if len(runs) > 1 else 'seed'}"
            axes.set(title=f"{label} ({seeds})", xlabel=xlabel, ylabel="return")
            _shorten_numbers(axes)
            if axes.lines:
                axes.legend(fontsize=7, frameon=True, framealpha=0.7, edgecolor="none")


def _draw_variant(axes: Any, runs: list[Record], column: str, look: dict[str, Any], floor: float) -> None:
    """A band that a diverged seed has opened goes down to `floor`."""
    xs, rows = aligned(_evaluation_curves(runs, column), [bool(run.error) for run in runs])
    if not len(xs):
        return
    median, (low, high) = np.median(rows, axis=0), np.maximum(measures.interval(rows), floor)
    if len(xs) == 1:
        axes.vlines(xs, low, high, color=look["color"], alpha=0.4, lw=3)
    axes.fill_between(xs, low, high, color=look["color"], alpha=0.18, lw=0)
    axes.plot(xs, median, marker="o", ms=3, markevery=[-1], **look)
    solved_at = np.median([measures.first_solved(run, column) for run in runs])
    if math.isfinite(solved_at):
        axes.plot(solved_at, np.interp(solved_at, xs, median), color=look["color"], **_STAR)


def _scale(axes: Any, records: Records, column: str) -> None:
    ends = [run.evaluations[column].max() for runs in records.values() for run in runs if not run.error]
    if ends and max(ends) > _LOG_RATIO * min(ends):
        # An evaluation may come before any episode has ended, and a logarithm has no zero.
        axes.set_xscale(**{"value": "symlog", "linthresh": 1} if column == "episode" else {"value": "log"})
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if column != "seconds" else "{x:g}")
        axes.set_xlim(left=0 if column == "episode" else None)
    else:
        axes.set_xlim(left=0)
        _shorten_numbers(axes)


def _band_note(records: Records) -> str:
    counts = sorted({len(runs) for runs in records.values()})
    seeds = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    if counts == [1]:
        return "one seed"
    if counts[0] >= measures.SEEDS_FOR_95:
        return f"median of {seeds} seeds, with its 95% interval"
    if counts[-1] < measures.SEEDS_FOR_95:
        return f"median and range of {seeds} seeds"
    return f"median of {seeds} seeds, with its 95% interval, or the range of under {measures.SEEDS_FOR_95}"


def save_overlays(folder: Path, records: Records, recipes: Mapping[str, Recipe]) -> None:
    """A figure for each of `AXES`, with a panel for each env and a line for each variant on it."""
    by_env: dict[str, Records] = {}
    levels: dict[str, set[float | None]] = {}
    for label, runs in records.items():
        env_id = recipes[label].env_id
        by_env.setdefault(env_id, {})[label] = runs
        levels.setdefault(env_id, set()).add(solved_return(recipes[label]))
    names = {label: name_in(label, recipe) for label, recipe in recipes.items()}
    # Counted over all variants, so that one that could not run does not shift the others' colours.
    looks: dict[str, dict[str, Any]] = {
        name: {"color": COLOURS[number % len(COLOURS)], "ls": _DASHES[number % len(_DASHES)]}
        for number, name in enumerate(dict.fromkeys(names.values()))
        if name in map(names.get, records)
    }
    key = {textwrap.fill(name, 50): Line2D([], [], **look) for name, look in looks.items()}
    if drawn := {env_id: own.pop() for env_id, own in levels.items() if len(own) == 1 and None not in own}:
        key['"solved" level'] = Line2D([], [], **SOLVED_LINE)
    if any(math.isfinite(np.median(measures.each(measures.first_solved, runs))) for runs in records.values()):
        key["first solved (median)"] = Line2D([], [], color="0.35", **_STAR)
    inches = 5.5 if len(by_env) == 1 else 7.2 if len(by_env) in (2, 4) else 10.8
    widest = max(len(line) for name in key for line in name.split("\n"))
    columns = max(1, int(inches / (0.7 + 0.075 * widest)))
    legend_inches = 0.2 * (1 + math.ceil(sum(name.count("\n") + 1 for name in key) / columns))
    for figure_name, (column, xlabel) in AXES.items():
        with _row_by_row(folder / f"against-{figure_name}.png", len(by_env), legend_inches) as cells:
            for axes, (env_id, variants) in zip(cells, by_env.items(), strict=True):
                runs = list(itertools.chain(*variants.values()))
                floor = min((score for run in runs for score in run.evaluations["return"]), default=0.0)
                for label, own in variants.items():
                    _draw_variant(axes, own, column, looks[names[label]], floor)
                if env_id in drawn:
                    axes.axhline(drawn[env_id], **SOLVED_LINE)
                lost = sum(bool(run.error) for run in runs)
                title = f"{env_id} ({lost} of {len(runs)} runs diverged)" if lost else env_id
                axes.set(title=title, xlabel=xlabel, ylabel="return without exploration")
                _scale(axes, variants, column)
            where = {"loc": "outside lower center", "ncols": columns, "handlelength": 3}
            cells[0].figure.legend(key.values(), key, title=_band_note(records), **where)
