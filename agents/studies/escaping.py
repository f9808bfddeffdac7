"""Keeps a user's text from being read as a path, as Markdown or as a spreadsheet's formula."""

import re

LONGEST_FOLDER_NAME = 255  # bytes

# What Linux, macOS or Windows would not take as it is. A first "~" could be read as the home folder.
_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[.~]|[. ]$')

# A "_" inside a word means nothing, and "[1, 2]" is a link only if "(" follows.
_INLINE_MARKUP = re.compile(r"[\\|`*~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")
_ENTITY_START = re.compile(r"&(?=#?\w+;)")
_BLOCK_MARKUP = re.compile(r"#|^[>+\-\[]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")


def folder_name(name: str) -> str:
    """The name of one folder. Unsafe characters are written as in a URL: "a/b" becomes "a%2Fb"."""
    if not isinstance(name, str):
        raise TypeError(f"a study's name must be a str, got {name!r}")
    escaped = _UNSAFE_IN_A_NAME.sub(lambda match: f"%{ord(match[0]):02X}", name)
    if not 0 < len(escaped.encode()) <= LONGEST_FOLDER_NAME:
        raise ValueError(
            f"a study's name is its folder's, so it must have 1 to {LONGEST_FOLDER_NAME} bytes; got {name!r}"
        )
    return escaped


def one_line(value: object) -> str:
    """As text with single spaces. A control character is spelt out, so that no terminal obeys it."""
    words = " ".join(str(value).split())
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in words)


def markdown_cell(value: object) -> str:
    """Markdown that shows `value` as it is, inside a table."""
    text = _INLINE_MARKUP.sub(r"\\\g<0>", one_line(value))
    return _ENTITY_START.sub("&amp;", text).replace("<", "&lt;")


def markdown_line(value: object) -> str:
    """Likewise, as a paragraph or a heading."""
    text = _BLOCK_MARKUP.sub(r"\\\g<0>", markdown_cell(value))
    return _LIST_NUMBER.sub(r"\g<0>\\", text)


def csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe first. Anything else stays."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
