import pytest

from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def _import_benchmarks_as_their_scripts_do(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
