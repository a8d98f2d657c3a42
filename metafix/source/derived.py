"""Tells files where an edit would not last, or would not take effect."""

import re
from pathlib import Path, PurePosixPath

from metafix.source.history import is_marked_generated
from metafix.text import one_line

HEADER_LINES = 10
_BANNER = re.compile(r"do not edit|@generated", re.IGNORECASE)


def banner(text: str) -> str:
    """Return the opening lines of a generated file, which mostly name its generator; else nothing."""
    header = text.split("\n", HEADER_LINES)[:HEADER_LINES]
    end = next((number for number, line in enumerate(header, 1) if _BANNER.search(line)), 0)
    return one_line(" ".join(line.strip("# \"'") for line in header[: end + 1]), 300) if end else ""


def is_migration(name: str, text: str) -> bool:
    path = PurePosixPath(name)
    return ("migrations" in path.parts and path.name[0].isdigit()) or "\ndown_revision" in text


def why_not_to_edit(name: str, text: str, root: Path) -> str:
    """Return why an existing file is the wrong place for a fix, if it is."""
    if said := banner(text):
        return f"is generated, so regenerating it would undo the change: {said}"
    if is_migration(name, text):
        return "is a migration, which a database that has applied it will not run again"
    if is_marked_generated(root, name):
        return "is generated, as .gitattributes says, so regenerating it would undo the change"
    return ""
