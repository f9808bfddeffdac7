import dataclasses
import math
import os
import re
import threading
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from sb3_contrib import ARS

from agents import RECIPES, Recipe
from agents.studies import STUDIES, Study
from agents.studies.measures import Claim, Measurement

SHORT = RECIPES["ngnet"].replace(total_timesteps=60_000)


OVERLAYS = ["against-steps", "against-seconds", "against-episodes"]


def test_runs_that_fail_diverge_or_crash_are_reported_and_stop_nothing():
    tiny = SHORT.replace(total_timesteps=20_000)
    variants = {
        "crashes": tiny.replace(training_wrapper=lambda _: os._exit(1)),
        "=1+1|$\\x$": tiny,
        "diverges": tiny.replace(critic_learning_rate=500),
        "fails": tiny.replace(gamma=7),
        "unsendable": tiny.replace(learning_rate=threading.Lock().acquire),
    }
    report = Study("mixed", variants, [0]).run(workers=1)
    assert set(report.results.failures) == {("fails", 0), ("crashes", 0), ("unsendable", 0)}
    assert "gamma" in report.text
    assert "critic_learning_rate" in report.text and "| =1+1\\|\\$\\\\x\\$ |" in report.text
    table = pd.read_csv(report.folder / "runs.csv")
    assert list(table["variant"]) == ["'=1+1|$\\x$", "diverges"]
    assert list(table["final greedy return"] == -math.inf) == [False, True]


@pytest.mark.parametrize(
    ("name", "steps", "figures"),
    [
        ("paper1", 3000, ["figure4", "networks"]),
        ("paper2-learning", 30_000, ["figures3to5", "figure6"]),
        ("paper2-buffers", 30_000, ["figure7"]),
        ("defaults", 2400, []),
    ],
)
def test_a_study_far_too_short_writes_its_figures_and_does_not_claim_success(name, steps, figures):
    study = STUDIES[name].shortened()
    variants = {label: recipe.replace(total_timesteps=steps) for label, recipe in study.variants.items()}
    report = dataclasses.replace(study, variants=variants).run(workers=1)
    assert {path.stem for path in report.folder.glob("*.png")} == {"curves", *OVERLAYS, *figures}
    assert "| not " in report.text and not report.results.failures


def test_a_report_says_what_could_not_be_measured_and_survives_an_open_table():
    search = Recipe("Pendulum-v1", ARS, {"policy": "LinearPolicy", "n_delta": 1}, 400)
    study = Study("odd", {"no goal": search, "short": SHORT.replace(total_timesteps=10)}, [0, 1])
    report = study.run(workers=1)
    no_goal, short = (line for line in report.text.splitlines() if line.startswith(("| no goal", "| short")))
    assert no_goal.endswith("| no verdict | no verdict |") and "diverged" not in report.text
    assert short.startswith("| short | no episode ended |") and "0/2" in short
    assert (
        report.text.count("covers the true median 50% of the time") == 1
        and "a 95% interval" not in report.text
    )
    assert [len(run.episodes) for run in report.results.records["no goal"]] == [2, 2]
    table = pd.read_csv(report.folder / "runs.csv")
    assert list(table["solved at the end"].isna()) == [True, True, False, False]
    for name in ("runs.csv", "report.md"):
        (report.folder / name).unlink()
    (report.folder / "runs.csv").mkdir()  # which nothing can replace
    assert study.run().text == (report.folder / "report.md").read_text() == report.text


def test_a_users_texts_stay_text_and_inside_the_folder():
    class Unsendable:
        def __reduce__(self):
            raise RuntimeError("<script>")

    def analyse(records, folder):
        return [Measurement("<u>", "[a](b)"), Claim("<s>", "![a](b)", "*yes*")]

    tiny = SHORT.replace(total_timesteps=10)
    study = Study("../x <i>", {"<b>": tiny}, [0], "# <img src=x>\n\n- item", analyse)
    report = study.run("out", workers=1)
    assert report.folder.parent == Path("out") and list(Path().iterdir()) == [Path("out")]
    failed = Study("failed", {"<b>": tiny.replace(learning_rate=Unsendable())}, [0]).run(workers=1)

    html = MarkdownIt().enable("table").render(f"{report.text}\n{failed.text}")
    assert set(re.findall(r"<(\w+)", html)) == {"h1", "p", "table", "thead", "tbody", "tr", "th", "td"}
    for text in (
        "<h1>../x &lt;i&gt;</h1>",
        "<p># &lt;img src=x&gt; - item</p>",
        "&lt;script&gt;",
        "<td>*yes*</td>",
    ):
        assert text in html


def test_a_tilde_in_out_is_the_home_folder(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    Study("empty", {}, [0]).run("~/results")
    assert {path.name for path in Path("home/results").iterdir()} == {"empty", "records"}
    assert not Path("~").exists()
