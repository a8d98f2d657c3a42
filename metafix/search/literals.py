"""String literals, edited through their values so that prefix, quotes and other escapes stay as written."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from metafix.search.rule import Rewrite
from metafix.source.document import Document
from metafix.source.syntax import INTERPOLATED

_TOKEN = re.compile(r"""#[^\n]*|([A-Za-z]{0,2})('''|\"\"\"|'|")((?:\\.|(?!\2)[^\\])*)\2""", re.DOTALL)
_ESCAPE = r"""\\(?:[\\'"abfnrtv\n]|[0-7]{1,3}|x\w\w|u\w{4}|U\w{8}|N\{[^}]*\})"""
_FIELD = r"\{\{|\}\}|\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}"
FIELD = "\ufffc"  # stands for a field of an f-string


@dataclass(frozen=True)
class Piece:
    """One quoted token. A literal has several when it is written as adjacent strings."""

    value: str
    offsets: tuple[int, ...]  # in the file, of each character of the value and of its end
    prefix: str
    quote: str

    def rewrite(self, start: int, end: int, new: str, cost: float) -> Rewrite | None:
        """Replace `value[start:end]`, unless this kind of literal cannot spell the result."""
        if FIELD in new or FIELD in self.value[start:end]:
            return None
        if "r" not in self.prefix:
            new = repr(f"{new}'\"")[1:-4].replace("\\'", "'").replace(self.quote[0], f"\\{self.quote[0]}")
        elif len(self.quote) == 1 and ("\n" in new or self.quote in new.replace(f"\\{self.quote}", "")):
            return None
        if _has_fields(self.prefix):
            new = new.replace("{", "{{").replace("}", "}}")
        return Rewrite(self.offsets[start], self.offsets[end], new, cost)


def pieces(document: Document, node: ast.AST) -> Iterator[Piece]:
    if not isinstance(node, INTERPOLATED) and not isinstance(getattr(node, "value", None), str | bytes):
        return
    for token in _TOKEN.finditer(document.text, *document.span(node)):
        if token[2]:
            prefix = token[1].lower()
            forms = [] if "r" in prefix else [_ESCAPE]
            if _has_fields(prefix):
                forms.append(_FIELD)
            found = re.compile("|".join([*forms, "(?s:.)"])).finditer(document.text, *token.span(3))
            characters = [(_meaning(part[0]), part.start()) for part in found if part[0] != "\\\n"]
            offsets = (*(at for _, at in characters), token.end(3))
            yield Piece("".join(character for character, _ in characters), offsets, prefix, token[2])


def _has_fields(prefix: str) -> bool:
    return "f" in prefix or "t" in prefix


def _meaning(written: str) -> str:
    if len(written) == 1 or written in ("{{", "}}"):
        return written[0]
    try:
        return FIELD if written[0] == "{" else written.encode().decode("unicode_escape")
    except UnicodeError:  # only text has this escape, and these are bytes
        return FIELD
