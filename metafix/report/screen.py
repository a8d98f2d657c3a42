"""Prints so that a user's or a model's text stays text, on a terminal and in a CI log."""

import io
import json
import os
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO, TypeVar

from rich.console import Console
from rich.prompt import Confirm
from rich.text import Text

# Terminal controls, marks that reorder what a reviewer sees, and whatever else XML forbids.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub runs a line that starts with `::`, and `##[...]` anywhere in a line.
_CI_COMMANDS = re.compile(r"^([^\S\n]*:)(:)|(##)(\[|vso\[)", re.MULTILINE)
_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}

MARGIN = 15

Entry = TypeVar("Entry")
Part = str | tuple[str, str]


def visible(text: str) -> str:
    """Return the text with its control characters as escapes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def inert(text: str) -> str:
    """Return the text made visible, with any command to a CI runner broken up."""
    return _CI_COMMANDS.sub(lambda match: "\\".join(filter(None, match.groups())), visible(text))


def diff_style(line: str) -> str:
    return next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "")


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.console = Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def line(self, *parts: Part) -> None:
        """Print one line. Each part is text, or text and its style."""
        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        if self.console.color_system:
            self.console.print(Text.assemble(*((inert(text), style) for text, style in pairs)))
        else:  # rich would turn tabs into spaces
            self._print(inert("".join(text for text, _ in pairs)))

    def field(self, name: str, body: str | Sequence[tuple[str, str]], style: str = "dim") -> None:
        """Print a name in `style`, and beside it a text, or lines and their styles."""
        lines = [(line, "") for line in body.rstrip("\n").split("\n")] if isinstance(body, str) else body
        for index, line in enumerate(lines):
            self.line((("" if index else f"  {name}").ljust(MARGIN), style), line)

    def heading(self, title: str, items: Sequence[Entry], most: int) -> Sequence[Entry]:
        """Print a title if there are any items, and return those to show under it."""
        if items:
            rest = f" (the first {most} of {len(items):,}; --json has all)" if len(items) > most else ""
            self.line("\n", (title, "bold"), rest)
        return items[:most]

    def table(self, title: str, heads: list[str], rows: list[list[str]]) -> None:
        if not self.heading(title, rows, len(rows)):
            return
        first, *widths = (max(map(len, column)) for column in zip(heads, *rows, strict=True))
        for name, *cells in [heads, *rows]:
            figures = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
            self.line((name.ljust(first) + figures, "dim" if name is heads[0] else ""))

    def wrapped(self, text: str) -> list[str]:
        """Return lines that fit beside a field's name. In a pipe a sentence stays on one line, for grep."""
        width = max(self.console.width - MARGIN, 40) if self.console.is_terminal else sys.maxsize
        return textwrap.wrap(visible(text), width, break_long_words=False, break_on_hyphens=False)

    def json(self, data: Any) -> None:
        # The same value to a JSON reader, but no command to a CI runner.
        self._print(json.dumps(data).replace("##", "#\\u0023"))

    def diff(self, patch: str) -> None:
        for line in io.StringIO(patch, newline="\n"):
            self.line((line.removesuffix("\n").removesuffix("\r"), diff_style(line)))

    def patch(self, patch: bytes) -> None:
        """Print a patch; into a pipe byte for byte, unless the pipe could take some of it as commands."""
        text = patch.decode(errors="replace")
        if self._stream.isatty():
            self.diff(text)
        elif inert(text) == text.replace("\r\n", "\n"):
            with self._reader_may_leave():
                self._stream.buffer.write(patch)
                self._stream.buffer.flush()
        else:
            self.diff(text)
            err().warning("control characters in the patch are shown escaped; --patch FILE saves it exactly")

    def warning(self, text: str) -> None:
        self.line(("warning: ", "yellow"), text)

    def error(self, text: str) -> None:
        self.line(("error: ", "red"), text)

    def confirm(self, question: str) -> bool:
        try:
            return Confirm.ask(question, console=self.console, default=False)
        except EOFError:
            return False

    def _print(self, text: str) -> None:
        with self._reader_may_leave():
            print(text, file=self._stream, flush=True)

    @contextmanager
    def _reader_may_leave(self) -> Iterator[None]:
        """Ignore a closed pipe: `| head` must not cost a batch its other tasks, reports or exit code."""
        try:
            yield
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def out() -> Screen:
    return Screen(sys.stdout)


def err() -> Screen:
    return Screen(sys.stderr)
