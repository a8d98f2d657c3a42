"""Printing in which a user's or a model's text stays text."""

import re
import sys
from typing import TextIO

from rich.console import Console
from rich.text import Text

# Terminal controls, and the marks that reorder or hide what a reviewer sees.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub runs a line that starts with `::`, and `##[...]` anywhere in a line.
_CI_COMMANDS = re.compile(r"^([^\S\n]*:)(:)|(##)(\[|vso\[)", re.MULTILINE)
_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}

Part = str | tuple[str, str]


def inert(text: str) -> str:
    shown = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    return _CI_COMMANDS.sub(lambda match: "\\".join(filter(None, match.groups())), shown)


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self.console = Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def line(self, *parts: Part) -> None:
        """Each part is text, or text and its style."""
        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        if self.console.color_system:
            self.console.print(Text.assemble(*((inert(text), style) for text, style in pairs)))
        else:  # rich would turn tabs into spaces, which spoils a piped diff
            print(inert("".join(text for text, _ in pairs)), file=self.console.file, flush=True)

    def field(self, name: str, text: str, style: str = "") -> None:
        self.line((f"  {name:<10} ", "dim"), (text.rstrip("\n").replace("\n", "\n" + " " * 13), style))

    def diff(self, patch: str) -> None:
        for line in patch.removesuffix("\n").split("\n") if patch else ():
            style = next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "")
            self.line((line.removesuffix("\r"), style))


def out() -> Screen:
    return Screen(sys.stdout)


def err() -> Screen:
    return Screen(sys.stderr)
