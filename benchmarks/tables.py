"""Puts a benchmark's table in its place in docs/performance.md, or on another page."""

import re
from pathlib import Path

from agents.studies.report import markdown_table

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def publish(name: str, header: list[str], rows: list[list[str]], note: str = "", path: Path = PAGE) -> None:
    text = markdown_table(header, rows) + (f"\n{note}\n" if note else "")
    print(text)
    place = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, found = place.subn(lambda _: text, path.read_text("utf-8"), count=1)
    if not found:
        raise ValueError(f"{path.name} has no place marked <!-- {name} -->")
    path.write_text(page, "utf-8")
