"""A patch that may span files, and what is needed to make one."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from metafix.source.definitions import is_python
from metafix.source.document import Document
from metafix.source.workspace import Patch

Replacement = tuple[int, int, str]
Texts = Patch  # every editable Python file, changed or not

# The rules that make guesses. Evidence knows the first two by name.
UNDO, UNDO_SLIP, CARRY = "undo", "undo_slip", "carry"
NEAR_NAME, IMPORT, REMOVAL, SYNTAX = "near-name", "import", "removal", "syntax"


class Guess(NamedTuple):
    rules: tuple[str, ...]
    cost: float
    texts: Texts
    answers: frozenset[object] = frozenset()  # the errors that it was made for


def mentioning(texts: Texts, word: str) -> Iterator[Document]:
    for path, text in texts.items():
        if word in text and is_python(text):
            yield Document(path, text)


def everywhere(
    texts: Texts, word: str, change: Callable[[Document, ast.AST], Iterable[Replacement]]
) -> Texts:
    """Offers `change` each node of the files that hold `word`."""
    changed = {
        document.path: replaced(
            document.text, (r for n in ast.walk(document.tree) for r in change(document, n))
        )
        for document in mentioning(texts, word)
    }
    return {**texts, **changed}


def replaced(text: str, replacements: Iterable[Replacement]) -> str:
    """Of two that overlap, the first is made."""
    pieces, at = [], 0
    for start, end, new in sorted(set(replacements)):
        if start >= at:
            pieces += [text[at:start], new]
            at = end
    return "".join(pieces) + text[at:]
