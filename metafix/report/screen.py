"""Prints so that a user's or a model's text stays text, on a terminal and in a CI log."""

import io
import json
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from metafix.report import STYLES, Account, Item

if TYPE_CHECKING:
    from rich.console import Console

# Terminal controls, marks that reorder what a reviewer sees, and whatever else XML forbids.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub runs a line that starts with `::`, and `##[...]` anywhere in a line.
_CI_COMMANDS = re.compile(r"^([^\S\n]*:)(:)|(##)(\[|vso\[)", re.MULTILINE)
_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}

MARGIN = 15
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
        self._may_colour = stream.isatty() or "FORCE_COLOR" in os.environ

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console  # slow to load, and a pipe or a log does without

        return Console(file=self._stream, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def line(self, *parts: Part) -> None:
        """Print one line. Each part is text, or text and its style."""
        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        if self._may_colour and self.console.color_system:
            from rich.text import Text

            self.console.print(Text.assemble(*((inert(text), style) for text, style in pairs)))
        else:  # rich would turn tabs into spaces
            self._print(inert("".join(text for text, _ in pairs)))

    def account(self, told: Account, print_patch: Callable[[], None] | None = None) -> None:
        """Print an account. `print_patch` prints the exact patch in place of the account's masked copy."""
        status = (told.status, f"bold {STYLES.get(told.status, '')}")
        self.line(status, " ", (told.task, "bold"), f": {told.headline}" if told.headline else "")
        for label, items in told.sections.items():
            if label == "patch":  # any other diff is indented, so that a piped dry run does not apply it
                self.line()
                if print_patch:
                    print_patch()
                else:
                    self.diff(items[0].block)
                self.line()
                continue
            for index, line in enumerate(line for item in items for line in self._lines(item)):
                self.line((("" if index else f"  {label}").ljust(MARGIN), STYLES.get(label, "dim")), line)

    def _lines(self, item: Item) -> Iterator[Part]:
        """Yield lines that fit beside a label. In a pipe a sentence stays on one line, for grep."""
        width = max(self.console.width - MARGIN, 40) if self._stream.isatty() else sys.maxsize
        yield from textwrap.wrap(visible(item.text), width, break_long_words=False, break_on_hyphens=False)
        for line in item.lines:
            yield line, {"sh": "cyan", "diff": diff_style(line)}.get(item.language, "")

    def table(self, rows: Iterable[Sequence[object]], heads: Sequence[str] = ()) -> None:
        cells = [list(map(str, row)) for row in [heads, *rows] if row]
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        for index, row in enumerate(cells):
            padded = [*map(str.ljust, row[:-1], widths), row[-1]]
            styles = ["dim" if heads and not index else STYLES.get(cell, "") for cell in row]
            self.line(*zip(padded, styles, strict=True))

    def json(self, *objects: Any) -> None:
        for data in objects:  # the same value to a JSON reader, but no command to a CI runner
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
        from rich.prompt import Confirm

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
