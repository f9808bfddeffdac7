"""What the figures show, read back from their axes."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from agents import RECIPES
from agents.runs.curve_notes import solved_return
from agents.runs.figures import panels, save_learning_curve
from agents.runs.history import EPISODE_COLUMNS, EVALUATION_COLUMNS, History
from agents.studies import curves, report
from agents.studies.records import Record
from tests.helpers import CART_DOUBLE, CART_POLE


@pytest.fixture
def drawn(monkeypatch):
    """The figures, which are laid out but not written."""
    figures = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.setdefault(figure))
    return figures


def run(returns, shift=0, solved_from=np.inf):
    """Evaluated every 100 episodes of 10 steps, which take a second."""
    places = 100 * np.arange(1, len(returns) + 1) + shift
    rows = [
        [place, 10 * place, place / 100, value, None, place >= solved_from]
        for place, value in zip(places, returns, strict=True)
    ]
    episodes = pd.DataFrame([[n, 10 * n, float(n), 10] for n in range(1, 201)], columns=EPISODE_COLUMNS)
    return Record(0, {}, {}, episodes, pd.DataFrame(rows, columns=EVALUATION_COLUMNS))


def test_seeds_evaluated_an_episode_apart_give_no_jump():
    runs = [run([0, 100, 200], shift) for shift in (0, 1, 1)]
    xs, rows = curves.aligned([own.evaluations.set_index("episode")["return"] for own in runs])
    assert np.abs(np.diff(rows) / np.diff(xs)).max() == pytest.approx(1)  # every seed's own slope
    assert np.ptp(rows, axis=0).max() == pytest.approx(1)


def test_a_diverged_seed_is_the_worst_from_then_on():
    seeds = [pd.Series([1, 2, 3], [1, 2, 3]), pd.Series([9], [1]), pd.Series([5], [1]), pd.Series([])]
    _, rows = curves.aligned(seeds, [False, True, False, True])
    assert rows.tolist() == [[1, 2, 3], [9, -np.inf, -np.inf], [5, 5, 5], [-np.inf] * 3]


def test_an_overlay_has_a_panel_an_env_and_the_tables_interval(drawn):
    ten = [run([0, 10 * seed], solved_from=200) for seed in range(1, 11)]
    lost = [dataclasses.replace(run([]), error="it diverged")]
    records = {f"a on {CART_POLE}": ten, f"b on {CART_POLE}": lost, f"a on {CART_DOUBLE}": [run([3])]}
    recipes = {label: RECIPES["ppo"].replace(env_id=label[5:]) for label in records}
    curves.save_overlays(Path(), records, recipes)
    for figure, end in zip(drawn, (2000, 2, 200), strict=True):
        pole, double = figure.axes
        median, star, level = pole.lines
        assert median.get_xydata()[-1].tolist() == star.get_xydata()[0].tolist() == [end, 55]
        corners = pole.collections[0].get_paths()[0].vertices
        assert set(corners[corners[:, 0] == end, 1]) == {20, 90}
        assert level.get_ydata()[0] == -150 and len(double.lines) == 1
        assert double.lines[0].get_color() == median.get_color() and "diverged" in pole.get_title()
        assert [text.get_text() for text in figure.legends[0].texts][:2] == ["a", "b"]


@pytest.mark.parametrize(
    ("overrides", "level"),
    [
        ({}, -150),
        ({"env_kwargs.observation": "trig"}, -150),
        ({"env_kwargs.pole_mass": 0.5}, None),
        ({"env_kwargs.max_episode_steps": 200}, None),
        ({"env_kwargs.starts": "anywhere"}, None),
        ({"env_id": "TriplePendulum-v0"}, 3400),
        ({"env_id": CART_DOUBLE}, None),
        ({"env_id": "CartPole-v1"}, 475),
        ({"env_id": "Pendulum-v1"}, None),
    ],
)
def test_the_solved_level_is_drawn_only_where_it_holds(overrides, level):
    assert solved_return(RECIPES["ppo"].replace(**overrides)) == level


def test_a_pdf_embeds_truetype_and_a_long_title_stays_over_its_panel():
    title = "replay_buffer_class=TopEpisodesReplayBuffer, policy_kwargs.net_arch=[256, 256] (5 seeds)"
    with panels(Path("figure.png"), 1, 2, (3, 2.5)) as grid:
        for axes in grid.flat:
            axes.set_title(title)
    left, right = (axes.title.get_window_extent(dpi=150) for axes in grid.flat)
    assert 0 < left.x0 < left.x1 < right.x0 < right.x1 < 900
    assert "".join(grid[0, 0].get_title().split()) == "".join(title.split())
    pdf = Path("figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and Path("figure.png").exists()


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
