"""The look that all figures share, and the learning curve of one run."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from agents.common.storage import if_writable, replacing

# Okabe and Ito's colours, which the colour-blind can tell apart, without the yellow that print loses.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
EVALUATION_COLOUR = COLOURS[0]
TRAINING_COLOUR = COLOURS[1]
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # labels are the user's text
    "text.usetex": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlesize": 10,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3
}
SOLVED_LINE: dict[str, Any] = {"color": "0.35", "ls": (0, (1, 2)), "lw": 1.2}
MEAN_WINDOW = 100  # episodes, as in paper 1


@contextlib.contextmanager
def panels(
    path: Path, rows: int, columns: int, size: tuple[float, float] = (4, 2.9), **sharing: Any
) -> Iterator[Any]:
    """A grid of axes, each `size` inches, which is saved at the end as a PNG, and as a PDF beside it."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((size[0] * columns, size[1] * rows), dpi=150, layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **sharing)
        _wrap_titles(figure)
        with if_writable(path), replacing(path) as file:
            figure.savefig(file, format="png")
        pdf = path.with_suffix(".pdf")
        with if_writable(pdf), replacing(pdf) as file:
            figure.savefig(file, format="pdf", dpi=300, metadata={"CreationDate": None})


def _wrap_titles(figure: Any) -> None:
    """The layout makes room for a title's height, but not for its width."""
    figure.get_layout_engine().execute(figure)
    for axes in figure.axes:
        text = axes.get_title()
        for letters in range(len(text) - 1, 0, -1):
            if axes.title.get_window_extent().width <= axes.get_window_extent().width:
                break
            # A tab marks where a long NAME=VALUE may be broken.
            wrapper = textwrap.TextWrapper(
                letters, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False
            )
            axes.title.set_text(wrapper.fill(text.replace("=", "=\t")).replace("\t", ""))


def running_mean(episodes: pd.DataFrame, window: int = MEAN_WINDOW) -> pd.Series:
    return episodes["return"].astype(float).rolling(window, min_periods=1).mean()


def window_for(count: int) -> int:
    """For a curve of so many episodes. A mean lags by half its window, which a short run cannot afford."""
    return max(1, min(MEAN_WINDOW, count // 20))


def draw_episodes(axes: Any, episodes: pd.DataFrame, column: str = "episode") -> None:
    """Each episode's return and their running mean, as in paper 1's Fig. 4. `column` may be "timesteps"."""
    places = episodes[column]
    window = window_for(len(episodes))
    is_crowded = len(episodes) > 500
    dots = {
        "ms": 2 if is_crowded else 4,
        "alpha": 0.4 if is_crowded else 0.8,
        "color": COLOURS[4],
        "rasterized": len(episodes) > 5000,
    }
    axes.plot(places, episodes["return"], ".", label="training episode", **dots)
    if window > 1:
        means = running_mean(episodes, window).groupby(places).last()
        axes.plot(means.index, means, color=TRAINING_COLOUR, label=f"mean of {window}")
    axes.set(xlabel=column, ylabel="return")


def save_learning_curve(path: Path, title: str, episodes: pd.DataFrame, evaluations: pd.DataFrame) -> None:
    """Training episodes that are unlike the evaluations get a panel of their own. `History` notes that."""
    note = episodes.attrs.get("note")
    level = evaluations.attrs.get("solved_return")
    rows = 2 if note else 1
    size = (7.0, 2.8 if note else 4.0)
    # A batch ends its episodes all at once, and evaluations between two such times would stack up.
    column = "episode" if evaluations["episode"].is_unique else "timesteps"
    with panels(path, rows, 1, size, sharex=True) as grid:
        scores = grid[0, 0]
        training = grid[-1, 0]
        draw_episodes(training, episodes, column)
        line = {"ms": 3, "color": EVALUATION_COLOUR, "label": "without exploration"}
        scores.plot(evaluations[column], evaluations["return"], "o-", **line)
        if level is not None:
            scores.axhline(level, label=f"solved: {level:,g}", **SOLVED_LINE)
        scores.set(title=title, ylabel="return")
        if note:
            training.set_title(f"training: {note}")
        scores.figure.legend(loc="outside lower center", ncols=4)
