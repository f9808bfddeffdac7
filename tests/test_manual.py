"""The manual's code runs as written, its links lead somewhere, and its reference is whole."""

import functools
import inspect
import pkgutil
import re
import shlex
from typing import Any

import pytest
import typer

import agents
import pendulum_envs
from agents import studies
from agents.cli.commands import app
from agents.recipes.catalogue import BEST_RECIPES
from tests.helpers import ROOT

DOCS = ROOT / "docs"
README = ROOT / "README.md"
TUTORIAL = DOCS / "guide" / "tutorial.md"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
REFERENCE = "\n".join(page.read_text("utf-8") for page in sorted((DOCS / "reference").glob("*.md")))
COMMANDS = typer.main.get_command(app).commands


def page_name(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


# The code.


def run_page(page, folder):
    """A block that starts with `# name.py` is a file. A `print(...)  # text` must print that text."""
    printed = []
    namespace = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for block in code_blocks(page, "python"):
        file_name = re.match(r"# (\w+\.py)\n", block)
        if file_name:
            (folder / file_name[1]).write_text(block)
            continue
        printed.clear()
        exec(block, namespace)
        promises = re.findall(r"^( *)print\(.*\)  # (.*)$", block, re.MULTILINE)
        for indent, promise in promises:
            assert promise in printed
            if indent:  # a promise in a loop holds in every round
                assert set(printed) == {promise}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if code_blocks(page, "python") and page not in (README, TUTORIAL)],
    ids=page_name,
)
def test_the_code_on_a_page(page, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    run_page(page, tmp_path)


def test_the_readme_and_the_tutorial(tmp_path, monkeypatch):
    """Both train the triple pendulum by the same call, which is run only once."""
    train = agents.train
    train_once = functools.cache(train)
    monkeypatch.setattr(
        agents, "train", lambda name, **options: train(name, **options) if options else train_once(name)
    )
    run_page(README, tmp_path)
    run_page(TUTORIAL, tmp_path)
    assert (tmp_path / "long-pole.mp4").stat().st_size > 10_000
    assert "void policy(" in (tmp_path / "policy.c").read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page, "sh")], ids=page_name)
def test_the_commands_on_a_page_have_those_options(page):
    script = "".join(code_blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^pendulum-rl (.*)$", script, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        COMMANDS[name].make_context(name, arguments)


def test_the_guide_names_each_ids_recipe_and_every_recipe():
    table = (DOCS / "guide" / "which-agent.md").read_text("utf-8")
    assert dict(re.findall(r"^\| `(\w+-v\d)` \| `([\w-]+)` \|", table, re.MULTILINE)) == BEST_RECIPES
    training = (DOCS / "guide" / "training.md").read_text("utf-8")
    assert [name for name in agents.RECIPES if f"`{name}`" not in training] == []


# The links.


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    for folder in ("agents", "pendulum_envs", "examples", "benchmarks"):
        for source in (ROOT / folder).rglob("*.py"):
            for page in re.findall(r"docs/[\w/-]+\.md", source.read_text("utf-8")):
                assert (ROOT / page).exists(), source


def test_every_place_for_a_benchmarks_table_has_its_benchmark():
    benchmarks = "".join(path.read_text("utf-8") for path in (ROOT / "benchmarks").glob("*.py"))
    written = set(re.findall(r'publish\(\s*"([\w-]+\.md)",\s*"([^"]+)"', benchmarks))
    marked = {
        (page.name, name)
        for page in (DOCS / "results").glob("*.md")
        for name in re.findall(r"<!-- (.*) -->\n\|", page.read_text("utf-8"))
    }
    assert written == marked != set()


# The reference.


def members_of(owner, options):
    """The names that autodoc shows for a class or a module with these options."""
    listed = re.search(r":members:(.*)", options)
    if listed is None:
        return []
    if listed[1]:
        return listed[1].replace(",", " ").split()
    home = owner.__name__ if inspect.ismodule(owner) else owner.__module__
    public = [name for name in vars(owner) if not name.startswith("_")]
    return [name for name in public if getattr(getattr(owner, name), "__module__", None) == home]


def reference_entries():
    """Each class, function and method of the reference by its name, with the class that it belongs to."""
    entries = {}
    for path, options in re.findall(r"^\.\. auto\w+:: (\S+)\n((?:   :.*\n)*)", REFERENCE, re.MULTILINE):
        entry = pkgutil.resolve_name(path)
        if not inspect.ismodule(entry):
            entries[path] = entry
        for name in members_of(entry, options):
            member = getattr(entry, name)
            if inspect.isroutine(member):
                entries[f"{path}.{name}"] = member
    return entries


ENTRIES = reference_entries()


def test_the_reference_has_every_public_name_task_and_command():
    for module in (agents, studies):
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value):
                assert value in ENTRIES.values(), name
            else:
                assert f"`{module.__name__}.{name}`" in REFERENCE
    assert pendulum_envs.make_model in ENTRIES.values()
    assert pendulum_envs.register_task in ENTRIES.values()
    for env_id, (task, _) in pendulum_envs.TASKS.items():
        assert f"[`{env_id}`]" in REFERENCE
        assert pkgutil.resolve_name(f"pendulum_envs.tasks.{task}") in ENTRIES.values()
    for name in COMMANDS:
        assert f"| `{name}` |" in REFERENCE


def arguments_of(entry):
    parameters = inspect.signature(entry).parameters.values()
    return [each for each in parameters if each.name != "self" and not each.name.startswith("_")]


def explained_in(docstring):
    return set(re.findall(r"^:param \\?\*?\\?\*?([a-z]\w*):\s+[^:\s]", docstring or "", re.MULTILINE))


@pytest.mark.parametrize("name", [name for name in ENTRIES if ENTRIES[name] is not agents.DivergenceError])
def test_each_argument_is_explained_and_has_a_real_type(name):
    entry = ENTRIES[name]
    docstring = inspect.getdoc(entry)  # as `help` shows it: a method may inherit its own
    assert docstring
    explained = explained_in(docstring)
    arguments = arguments_of(entry)
    assert [each.name for each in arguments if each.name not in explained] == []

    named = [each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    assert [each.name for each in named if each.annotation in (Any, "Any", each.empty)] == []
    if len(named) == len(arguments):
        assert explained <= {each.name for each in arguments}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_explains_its_options(name):
    assert COMMANDS[name].help
    assert [option.name for option in COMMANDS[name].params if not option.help] == []
