"""The stopwatch, and the table that a race writes."""

import importlib
import math
from types import SimpleNamespace

import pytest


def test_the_stopwatch_leaves_out_scoring_and_stops_when_solved(monkeypatch):
    racing = importlib.import_module("racing")
    clock = SimpleNamespace(seconds=50.0)
    verdicts = iter([False, False, True])

    def slow_evaluation(*_):
        clock.seconds += 100
        return SimpleNamespace(solved=next(verdicts), mean_return=-clock.seconds)

    monkeypatch.setattr(racing, "cpu_clock", lambda: clock.seconds)
    monkeypatch.setattr(racing, "evaluate", slow_evaluation)
    stopwatch = racing.Stopwatch(budget=10.0, first=1.5, env_id="CartPoleSwingUp-v0")
    stopwatch.model = None
    goes_on = []
    for _ in range(4):
        clock.seconds += 1
        goes_on.append(stopwatch._on_step())
    assert goes_on == [True, True, True, False]
    assert stopwatch.solved_at == 4
    assert stopwatch.best_return == -152


def test_a_race_is_written_between_its_markers_alone(tmp_path, monkeypatch):
    tables = importlib.import_module("tables")
    rows = importlib.import_module("racing").race_rows({"ours": [1, 2, 3], "peer": [4, 6, math.inf]})
    assert [row[2:] for row in rows] == [["3/3", "1.0x"], ["2/3", "3.0x"]]

    monkeypatch.setattr(tables, "DOCS", tmp_path)
    page = tmp_path / "results" / "page.md"
    page.parent.mkdir()
    page.write_text("<!-- race -->\nstale\n<!-- end -->\n<!-- other -->\nkept\n<!-- end -->\n")
    tables.publish("page.md", "race", ["agent", "seconds", "solved", "ratio"], rows)
    text = page.read_text()
    assert "| ours | 2 [1, 3]" in text
    assert "stale" not in text
    assert text.endswith("<!-- end -->\n<!-- other -->\nkept\n<!-- end -->\n")
    with pytest.raises(ValueError, match="no place marked"):
        tables.publish("page.md", "missing", ["agent"], [])
