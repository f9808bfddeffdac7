import dataclasses
from pathlib import Path

import pandas as pd

from agents import RECIPES, make_agent
from agents.studies import compare
from tests.helpers import CART_DOUBLE, CART_POLE, QUADRUPLE


def test_a_budget_in_seconds_becomes_steps_that_are_kept_and_repeat_the_run():
    short = {"env_kwargs.max_episode_steps": 20}
    study = compare("timed", ["ngnet", "dqn"], [CART_POLE], [5], seconds=0.05, fixed=short)
    first = study.run(workers=1)
    assert list(first.results.refusals) == [f"dqn on {CART_POLE}"] and not first.results.failures
    (record,) = first.results.records[f"ngnet on {CART_POLE}"]
    steps = record.settings["total_timesteps"]
    again = make_agent("ngnet", 5, **short).learn(steps)
    assert list(record.episodes["return"][-50:]) == [episode["r"] for episode in again.ep_info_buffer][-50:]
    assert steps != RECIPES["ngnet"].total_timesteps
    kept = {path: path.read_bytes() for path in Path("results/records").iterdir()}
    only_ngnet = dataclasses.replace(study, variants=dict(list(study.variants.items())[:1]))
    assert only_ngnet.run(workers=1).results.files == first.results.files
    assert {path: path.read_bytes() for path in Path("results/records").iterdir()} == kept


def test_tables_name_a_changed_env_a_misfit_and_steps_over_the_budget():
    tiny = {"n_envs": 2, "n_steps": 8, "batch_size": 16, "total_timesteps": 16}
    recipes = {
        "five": RECIPES["cart-quintuple"].replace(**tiny),
        "sb3": RECIPES["ppo"].replace(n_steps=32, batch_size=32, n_epochs=1),
    }
    study = compare("plants", recipes, [CART_DOUBLE, QUADRUPLE], [0], fixed={"total_timesteps": 16})
    report = study.run(workers=1)
    assert list(report.results.refusals) == [f"five on {CART_DOUBLE}"] and not report.results.failures

    header, _, *rows = report.text.split("\n\n")[2].splitlines()
    table = {cells[0]: cells[1:] for cells in (line[2:-2].split(" | ") for line in [header, *rows])}
    assert table["final greedy return"] == ["sb3", "five"]
    assert table[CART_DOUBLE][1] == "cannot run" and table[QUADRUPLE][1] == ""
    assert table[CART_DOUBLE][0].endswith("; after 32 steps, over the budget of 16")
    assert table[f"{QUADRUPLE} with n_links=5"][1].endswith("0/1 solved")
    assert f"five on {QUADRUPLE} |" not in report.text
    runs = pd.read_csv(report.folder / "runs.csv")
    assert list(runs["env"]) == [CART_DOUBLE, f"{QUADRUPLE} with n_links=5", QUADRUPLE]


def test_a_comparison_in_which_nothing_fits_still_reports():
    report = compare("none", ["cart-quintuple"], [CART_DOUBLE]).run()
    assert f"| {CART_DOUBLE} | cannot run |" in report.text and "n_links=5" in report.text
