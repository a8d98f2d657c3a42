"""An edit: what the search queues, screens and builds on."""

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

from metafix.source.definitions import Definition, Function, Import, parse
from metafix.source.document import Document, Splice, splice
from metafix.source.imports import with_import
from metafix.source.index import Line
from metafix.source.workspace import Patch

_NEEDS_CLASS = re.compile(r"\bsuper\(\)|\b__class__\b|\b__\w*[^\W_]\b")

Texts = Mapping[str, str]  # of every editable Python file, changed or not


class Unit(NamedTuple):
    """What must be compiled again after an edit: a statement of the module, or of one of its classes."""

    document: Document
    node: ast.stmt
    top: ast.stmt  # the module's own statement, which is `node` or its class
    start: int
    end: int

    @classmethod
    def around(cls, document: Document, line: int) -> "Unit":
        def holders(body: list[ast.stmt]) -> list[ast.stmt]:
            return [n for n in body if Definition("", n).first_line <= line <= (n.end_lineno or 0)][:1]

        [top] = holders(document.tree.body)
        for member in holders(top.body if isinstance(top, ast.ClassDef) else []):
            # Outside its class's own compilation, a member would lose `super()` and its private names.
            needs_class = not isinstance(member, Function) and _NEEDS_CLASS.search(document.source(member))
            if document.has_own_lines(member) and not needs_class:
                return cls(document, member, top, *document.line_span(member))
        return cls(document, top, top, *document.line_span(top))


class Edit(NamedTuple):
    """One step of a repair. A rule makes it at a suspect line, or it is a guess from history or an error."""

    rule: str
    cost: float
    splices: Mapping[Document, tuple[Splice, ...]]
    cases: frozenset[str] = frozenset()  # the failing cases that it is meant for
    units: tuple[Unit, ...] = ()  # of one file, which hold all its splices; a guess has none
    lines: frozenset[Line] = frozenset()  # the suspect lines that it was made at
    imports: tuple[str, ...] = ()  # statements that its file lacks

    @property
    def is_guess(self) -> bool:
        return not self.units

    def sources(self) -> list[str]:
        """Return the new text of each unit."""
        sources = []
        for document, _, _, start, end in self.units:
            own = [
                each for each in self.splices[document] if len(self.units) == 1 or start <= each.start < end
            ]
            sources.append(splice(document.text, own, (start, end)))
        return sources

    def applied_to(self, patch: Patch) -> Patch:
        changed = dict(patch)
        for document, splices in self.splices.items():
            changed[document.path] = with_imports(splice(document.text, splices), *self.imports)
        return changed


def guess(rule: str, cost: float, before: Texts, after: Texts) -> Edit:
    """Return the edit that turns one version of the project into another."""
    splices = {
        Document(path, old): (Splice(0, len(old), after[path]),)
        for path, old in before.items()
        if old != after[path]
    }
    return Edit(rule, cost, splices)


def with_imports(text: str, *statements: str) -> str:
    for node in parse("\n".join(statements)).body:
        assert isinstance(node, Import)
        for alias in node.names:
            text = with_import(text, node, alias)
    return text
