"""The manual's site: Sphinx reads the Markdown pages, and takes the reference from the docstrings."""

import inspect
import re

import typer
from numpy.typing import ArrayLike
from sphinx.util.inspect import stringify_signature
from sphinx.util.typing import stringify_annotation
from typer.testing import CliRunner

from agents import AEStateWrapper
from agents.cli.commands import app as command_line

project = "pendulum-rl"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
default_role = "code"
smartquotes_action = "D"  # dashes only, since a quoted value is there to be typed
myst_heading_anchors = 3  # so that a link to a heading is the same here as on GitHub

autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]

HELP_MARKER = "<!-- each command's help -->"


def help_of_every_command() -> str:
    sections = []
    for name in typer.main.get_command(command_line).commands:
        result = CliRunner().invoke(command_line, [name, "--help"], prog_name="pendulum-rl")
        sections.append(f"### {name}\n\n```text\n{result.output}```\n")
    return "\n".join(sections)


def insert_the_help(app, page_name, source):
    if HELP_MARKER in source[0]:
        source[0] = source[0].replace(HELP_MARKER, help_of_every_command())


def short_type(annotation) -> str:
    """Without the modules' paths, and with NumPy's long union under its name."""
    text = stringify_annotation(annotation).replace(stringify_annotation(ArrayLike), "ArrayLike")
    return re.sub(r"\b(\w+\.)+(?=[A-Za-z])", "", text)


def add_types_and_defaults(app, kind, name, entry, options, lines):
    """Put both beside each argument's explanation, since they are hard to find in a long signature."""
    text = "\n".join(lines)
    if ":param " not in text:
        return
    for argument in inspect.signature(entry).parameters.values():
        details = short_type(argument.annotation)
        if argument.default is not argument.empty:
            details += f", default {argument.default!r}"
        field = f":param {argument.name}:"
        text = text.replace(field, f":type {argument.name}: ``{details}``\n{field}")
    lines[:] = text.split("\n")


def use_the_constructors_signature(app, kind, name, entry, options, signature, returns):
    """Sphinx would show the `__new__` that the two agents with an autoencoder inherit."""
    if kind == "class" and AEStateWrapper in entry.__bases__:
        return stringify_signature(inspect.signature(entry), show_annotation=False), None
    return None


def setup(app):
    app.connect("autodoc-process-signature", use_the_constructors_signature)
    app.connect("autodoc-process-docstring", add_types_and_defaults)
    app.connect("source-read", insert_the_help)
