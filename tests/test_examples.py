"""The examples and the manual's code run as written."""

import inspect
import re
import runpy

import pytest

import agents
import pendulum_envs
from agents import studies
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)

EXPECTED = {
    "quick_start": lambda printed: printed.endswith(": solved\n"),
    "energy_lqr": lambda printed: printed.endswith(": solved\n"),
    "mppi": lambda printed: printed.endswith(": solved\n"),
    "lqr_from_model": lambda printed: printed.count("upright") == 3 and "fell" not in printed,
    "fit_constants": lambda printed: (
        len(pairs := re.findall(r"found ([\d.]+), true ([\d.]+)", printed)) == 4
        and all(float(found) == pytest.approx(float(true), rel=0.03) for found, true in pairs)
    ),
    "top_episodes": lambda printed: len(re.findall(r"\d+", printed)) == 5,
    "own_study": lambda printed: "| noise=1.0 |" in printed and "| noise=3.0 |" in printed,
    "deep_fitted_q_maze": lambda printed: (
        "25 of 25" in printed and int(re.search(r"steps: (\d+)", printed)[1]) <= 1.1 * 160
    ),
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert EXPECTED[path.stem](printed), printed


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE.search(page.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_the_code_on_a_page(page, tmp_path, monkeypatch):
    """A block that starts with `# name.py` is a file. A `print(...)  # text` must print that text."""
    monkeypatch.syspath_prepend(tmp_path)
    printed = []
    namespace = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for block in CODE.findall(page.read_text("utf-8")):
        if name := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / name[1]).write_text(block)
            continue
        exec(block, namespace)
        for promise in re.findall(r"^print\(.*\)  # (.*)$", block, re.MULTILINE):
            assert promise in printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_reference_has_every_public_name_with_its_real_arguments():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    public = {name: getattr(module, name) for module in (agents, studies) for name in module.__all__}
    assert [name for name in public if not re.search(rf"`{name}\b", text)] == []
    for name, arguments in re.findall(r"`(\w+)\(([^)]*)\)`", text):
        if function := public.get(name) or getattr(pendulum_envs, name, None):
            real = inspect.signature(function.__init__ if inspect.isclass(function) else function).parameters
            shown = re.findall(r"\w+", arguments)
            assert shown == [name for name in real if name != "self"][: len(shown)], name
