"""The look that all figures share, and the learning curve of one run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from agents.common.storage import if_writable, replacing

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # labels are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlesize": 10,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "font.size": 9,
}
MEAN_WINDOW = 100  # episodes, as in paper 1


@contextlib.contextmanager
def panels(
    path: Path, rows: int, columns: int, size: tuple[float, float] = (4, 2.9), **sharing: Any
) -> Iterator[Any]:
    """A grid of axes, each `size` inches, which is saved as a PNG at the end."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((size[0] * columns, size[1] * rows), dpi=110, layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **sharing)
        with if_writable(path), replacing(path) as file:
            figure.savefig(file, format="png")


def running_mean(episodes: pd.DataFrame) -> pd.Series:
    return episodes["return"].astype(float).rolling(MEAN_WINDOW, min_periods=1).mean()


def draw_episodes(axes: Any, episodes: pd.DataFrame) -> None:
    """Each episode's return and their running mean, as in paper 1's Fig. 4."""
    axes.plot(episodes["episode"], episodes["return"], ".", ms=2, alpha=0.4, label="training episode")
    axes.plot(
        episodes["episode"], running_mean(episodes), color="saddlebrown", label=f"mean of {MEAN_WINDOW}"
    )
    axes.set(xlabel="episode", ylabel="return")


def save_learning_curve(path: Path, title: str, episodes: pd.DataFrame, evaluations: pd.DataFrame) -> None:
    with panels(path, 1, 1, (7, 4)) as ((axes,),):
        draw_episodes(axes, episodes)
        axes.plot(
            evaluations["episode"], evaluations["return"], "o-", ms=3, color="C2", label="without exploration"
        )
        axes.set_title(title)
        axes.legend()
