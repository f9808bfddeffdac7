"""Puts a benchmark's table in its place on a page of the results."""

import re
from pathlib import Path

from agents.studies.report import markdown_table

DOCS = Path(__file__).resolve().parent.parent / "docs"


def publish(page_name: str, marker: str, header: list[str], rows: list[list[str]], note: str = "") -> None:
    """Print the table, and write it between `<!-- marker -->` and `<!-- end -->` on that page."""
    table = markdown_table(header, rows)
    if note:
        table += f"\n{note}\n"
    print(table)

    page = DOCS / "results" / page_name
    place = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    text, found = place.subn(lambda _: table, page.read_text("utf-8"), count=1)
    if not found:
        raise ValueError(f"{page_name} has no place marked <!-- {marker} -->")
    page.write_text(text, "utf-8")
