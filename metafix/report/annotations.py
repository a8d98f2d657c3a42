"""GitHub's notes on the faulty lines."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from metafix import project
from metafix.records import Result
from metafix.report.account import account_of
from metafix.report.screen import visible
from metafix.text import clip

MOST_NOTES = 10  # of one level, which is all that GitHub shows for a step
_IN_TEXT = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_TEXT | str.maketrans({":": "%3A", ",": "%2C"})


def annotate(results: Sequence[Result], root: Path) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", root)).resolve()
    for result in results:
        account, has_patch = account_of(result), bool(result.diff or result.suggestion)
        sections = account.only("failed", "patch", "suggestion", "doubts").sections
        text = "\n\n".join(str(item) for section in sections for item in section.items)
        title = f"metafix: {account.status}" if has_patch else "metafix: the likeliest line"
        # Without a patch, or with a doubt, the line is only a suspect.
        level = "error" if result.diff and not result.doubts else "warning"
        for place in result.places[: MOST_NOTES if has_patch else 1]:
            file = project.relative(root / place["path"], workspace)
            command(level, clip(text, 3000), file=file, line=str(place["line"]), title=title)


def command(name: str, text: str, **properties: str) -> None:
    """The one way past `Screen`, which makes every command to the runner inert."""
    listed = ",".join(f"{key}={visible(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
    print(f"::{name} {listed}::{visible(text).translate(_IN_TEXT)}", file=sys.stderr, flush=True)
