"""The manual's site: Sphinx reads the Markdown pages, and takes the reference from the docstrings."""

import typer
from typer.testing import CliRunner

from agents.cli.commands import app as command_line

project = "pendulum-rl"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
default_role = "code"
myst_heading_anchors = 3  # so that a link to a heading is the same here as on GitHub

autodoc_class_signature = "mixed"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
maximum_signature_line_length = 90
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


def setup(app):
    app.connect("source-read", insert_the_help)
