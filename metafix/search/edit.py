"""An edit, ready to be screened, and how it becomes text."""

import ast
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from metafix.source.definitions import Definition, Function, Import, parse
from metafix.source.document import Document
from metafix.source.imports import with_import
from metafix.source.workspace import Patch

_NEEDS_CLASS = re.compile(r"\bsuper\(\)|\b__class__\b|\b__\w*[^\W_]\b")


class Unit(NamedTuple):
    """What must be compiled again after an edit: a statement of the module, or of one of its classes."""

    document: Document
    node: ast.stmt
    top: ast.stmt  # the module's own statement, which is `node` or its class
    start: int
    end: int

    @classmethod
    def around(cls, document: Document, line: int) -> "Unit":
        top = _holder(document.tree.body, line)
        assert top
        member = _holder(top.body, line) if isinstance(top, ast.ClassDef) else None
        # Outside its class's own compilation, a member would lose `super()` and its private names.
        is_bound = (
            member and not isinstance(member, Function) and _NEEDS_CLASS.search(document.source(member))
        )
        if not member or not document.has_own_lines(member) or is_bound:
            member = top
        return cls(document, member, top, *document.line_span(member))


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

    @property
    def units(self) -> tuple[Unit, ...]:
        return tuple(dict.fromkeys(splice.unit for splice in self.splices))

    def sources(self) -> Mapping[Unit, str]:
        """The new text of each unit that it touches."""
        if len(self.splices) == 1:  # nearly always, and this is the search's inner loop
            start, end, new, unit = self.splices[0]
            text = unit.document.text
            return {unit: text[unit.start : start] + new + text[end : unit.end]}
        return {
            unit: _spliced(
                unit.document.text, [s for s in self.splices if s.unit == unit], unit.start, unit.end
            )
            for unit in self.units
        }

    def applied_to(self, changes: Patch) -> Patch:
        document = self.document
        text = _spliced(document.text, self.splices, 0, len(document.text))
        for statement in parse("\n".join(self.imports)).body:
            assert isinstance(statement, Import)
            for alias in statement.names:
                text = with_import(text, statement, alias)
        return {**changes, document.path: text}


def parse_unit(source: str) -> ast.Module:
    # Past the cache, which is for whole files.
    return parse.__wrapped__("if 1:\n" + source if source[:1] in " \t" else source)


def _holder(body: list[ast.stmt], line: int) -> ast.stmt | None:
    node = next((node for node in body if (node.end_lineno or 0) >= line), None)
    return node if node and Definition("", node).first_line <= line else None


def _spliced(text: str, splices: Iterable[Splice], start: int, end: int) -> str:
    pieces = []
    for splice in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join(pieces) + text[start:end]
