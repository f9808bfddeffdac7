import html
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agents.studies.escaping import csv_cell, folder_name, markdown_line, one_line
from agents.studies.report import markdown_table

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
PIECES = [*"\\|<>`*_~$#[]()!&;:-+=./ \n\x1b1a", "<i>", "&amp;", "[a](b)", "[a]: b", "1. ", "..", "C:", "---"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def as_html(text):
    return html.escape(one_line(text), quote=False)


@settings(max_examples=300)
@given(TEXTS.filter(str.strip))
def test_a_markdown_parser_shows_any_text_as_it_is(text):
    assert MARKDOWN.render(markdown_line(text)) == f"<p>{as_html(text)}</p>\n"
    assert MARKDOWN.render(f"# {markdown_line(text)}") == f"<h1>{as_html(text)}</h1>\n"
    assert f"<td>{as_html(text)}</td>\n<td>end</td>" in MARKDOWN.render(markdown_table("ab", [[text, "end"]]))


def test_ordinary_text_stays_readable_unrendered():
    text = "n_links=5: -120 [-130, -110]; 9/10 (one seed) & more, p = 0.5. Done"
    assert markdown_line(text) == text


@settings(max_examples=300)
@given(TEXTS)
def test_any_name_is_one_folder(name):
    escaped = folder_name(name)
    for kind in (PurePosixPath, PureWindowsPath):
        assert kind("out", escaped).parts == ("out", escaped)
    assert escaped != ".." and not escaped.startswith("~")


def test_an_ordinary_name_is_the_folders():
    assert folder_name("heavy pole, 0.3 kg (倒立振子)") == "heavy pole, 0.3 kg (倒立振子)"


@pytest.mark.parametrize("name", ["", "x" * 256, None])
def test_a_name_that_no_folder_can_have_is_refused(name):
    with pytest.raises((ValueError, TypeError), match="a study's name"):
        folder_name(name)


def test_only_text_that_starts_as_a_formula_is_quoted():
    cells = ["=1", "\t+1", "-x", "@a", "a=1", -1.0, None]
    assert list(map(csv_cell, cells)) == ["'=1", "'\t+1", "'-x", "'@a", "a=1", -1.0, None]
