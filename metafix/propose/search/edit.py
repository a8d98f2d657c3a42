"""An edit, ready to be screened, and how it becomes text."""

import ast
import re
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from metafix.propose.search.document import Document, is_docstring
from metafix.source.definitions import Definition
from metafix.source.workspace import Changes

_NEEDS_CLASS = re.compile(r"\bsuper\(\)|\b__class__\b|\b__\w*[^\W_]\b")


class Unit(NamedTuple):
    """What must be compiled again after an edit: a statement of the module, or of one of its classes."""

    document: Document
    node: ast.stmt
    top: ast.stmt  # the module's own statement, which is `node` or its class

    @classmethod
    def around(cls, document: Document, line: int) -> "Unit":
        top = _holder(document.tree.body, line)
        assert top
        member = _holder(top.body, line) if isinstance(top, ast.ClassDef) else None
        # Outside its class's own compilation, a member would lose `super()` and its private names.
        if not member or not document.has_own_lines(member) or _NEEDS_CLASS.search(document.source(member)):
            member = top
        return cls(document, member, top)


class Splice(NamedTuple):
    start: int
    end: int
    text: str
    unit: Unit


class Edit(NamedTuple):
    rule: str
    cost: float
    splices: tuple[Splice, ...]  # several, when it is one change made at sibling sites
    imports: tuple[str, ...]  # missing from the file; all splices of an edit are in one file
    cases: frozenset[str]  # the failing cases that run what it changes
    lines: frozenset[int]

    @property
    def document(self) -> Document:
        return self.splices[0].unit.document

    def sources(self) -> Mapping[Unit, str]:
        """The new text of each unit that it touches."""
        units = dict.fromkeys(splice.unit for splice in self.splices)
        return {
            unit: _spliced(
                unit.document.text,
                [splice for splice in self.splices if splice.unit == unit],
                *unit.document.line_span(unit.node),
            )
            for unit in units
        }

    def applied_to(self, changes: Changes) -> Changes:
        document = self.document
        additions = [Splice(*_import(document, text), self.splices[0].unit) for text in self.imports]
        text = _spliced(document.text, [*additions, *self.splices], 0, len(document.text))
        return {**changes, document.path: text}


def _holder(body: list[ast.stmt], line: int) -> ast.stmt | None:
    spans = (Definition("", node) for node in body)
    return next((span.node for span in spans if span.first_line <= line <= span.last_line), None)


def _spliced(text: str, splices: Iterable[Splice], start: int, end: int) -> str:
    pieces = []
    for splice in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join(pieces) + text[start:end]


def _import(document: Document, statement: str) -> tuple[int, int, str]:
    """Where a person would put it: in order among the first imports, or else after the docstring."""
    body = document.tree.body
    header = body[:1] if is_docstring(body[0]) else []
    imports: list[ast.stmt] = []
    for node in body[len(header) :]:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
        (header if document.source(node).startswith("from __future__") else imports).append(node)
    if imports:
        later = (node for node in imports if _import_order(document.source(node)) > _import_order(statement))
        following = next(later, None)
        at = document.line_span(following)[0] if following else document.line_span(imports[-1])[1]
        return at, at, f"{statement}\n"
    if header:
        at = document.line_span(header[-1])[1]
        return at, at, f"\n{statement}\n"
    at = document.line_span(body[0])[0]
    return at, at, statement + ("\n\n\n" if isinstance(body[0], ast.FunctionDef | ast.ClassDef) else "\n\n")


def _import_order(statement: str) -> tuple[bool, bool, str]:
    keyword, module, *_ = statement.split()
    return module.partition(".")[0] not in sys.stdlib_module_names, keyword == "from", module
