from pathlib import Path

from agents import RECIPES
from agents.studies import STUDIES
from agents.studies.jobs import Job
from agents.studies.published import pixel_pictures
from tests.agents.studies.helpers import run


def test_the_study_far_too_short_draws_its_pictures_and_reports_no_success(monkeypatch):
    monkeypatch.setattr(pixel_pictures, "DECODER_STEPS", 2)
    study = STUDIES["pixels"]
    short_run = Job(RECIPES["ae-pixels"].replace(total_timesteps=4000), 0, study.probe)()
    until_solved, _ = study.analyse({"ae-pixels": [short_run]}, Path())
    assert until_solved.measured == "not solved (one seed)"
    assert {path.name for path in Path().glob("*.png")} == {"reconstructions.png", "code.png"}


def test_the_race_gives_the_first_time_solved_and_the_time_that_each_had():
    records = {"ae-pixels": [run([0, 0, 0], solved_from=200)], "raw": [run([0] * 9)] * 2}
    assert STUDIES["pixels-raw"].analyse(records, Path()) == [
        ("ae-pixels: CPU seconds until solved", "2 (one seed)"),
        ("ae-pixels: CPU seconds of training", "3 (one seed)"),
        ("raw: CPU seconds until solved", "not solved in any of 2 seeds"),
        ("raw: CPU seconds of training", "9 [9, 9]"),
    ]
