from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agents import RECIPES
from agents.runs.figures import save_learning_curve
from agents.runs.history import History
from agents.studies import curves, report
from tests.agents.studies.helpers import run


def test_seeds_evaluated_an_episode_apart_give_no_jump():
    runs = [run([0, 100, 200], shift) for shift in (0, 1, 1)]
    xs, rows = curves.aligned([own.evaluations.set_index("episode")["return"] for own in runs])
    assert np.abs(np.diff(rows) / np.diff(xs)).max() == pytest.approx(1)  # every seed's own slope
    assert np.ptp(rows, axis=0).max() == pytest.approx(1)


def test_a_diverged_seed_is_the_worst_from_then_on():
    seeds = [pd.Series([1, 2, 3], [1, 2, 3]), pd.Series([9], [1]), pd.Series([5], [1]), pd.Series([])]
    _, rows = curves.aligned(seeds, [False, True, False, True])
    assert rows.tolist() == [[1, 2, 3], [9, -np.inf, -np.inf], [5, 5, 5], [-np.inf] * 3]


@pytest.mark.parametrize(
    ("name", "words"),
    [("cart-double", "short episodes"), ("cart-double-imitation", "teacher"), ("ngnet", "")],
)
def test_training_episodes_unlike_the_evaluations_say_so_and_their_mean_keeps_up(drawn, name, words):
    record, log = run([1, 2]), History(RECIPES[name])
    log.episode_rows = record.episodes.to_numpy().tolist()
    save_learning_curve(Path("run.png"), "title", log.episodes, log.evaluations)
    curves.save_curves(Path("study.png"), {name: [record]}, RECIPES)
    one_run, study = drawn
    assert len(one_run.axes) == (2 if words else 1) and words in one_run.axes[-1].get_title()
    for axes in (one_run.axes[-1], study.axes[0]):
        (mean,) = (line for line in axes.lines if "mean of 10" in line.get_label())
        assert mean.get_ydata()[-1] == 195.5  # the last episode's return is 200
    assert words in study.axes[0].get_xlabel() and words in report.summary_table({name: [record]}, RECIPES)


def test_evaluations_between_the_same_two_episodes_do_not_stack_up(drawn):
    record = run([1, 2, 3])
    record.evaluations["episode"] = [0, 0, 200]
    save_learning_curve(Path("run.png"), "title", record.episodes, record.evaluations)
    (figure,) = drawn
    assert list(figure.axes[0].lines[-1].get_xdata()) == [1000, 2000, 3000]
