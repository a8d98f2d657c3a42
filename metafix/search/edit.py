"""An edit: what the search queues, screens and builds on."""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from metafix.search.site import callee, literal
from metafix.source.definitions import Definition, Function, Import, parse
from metafix.source.document import Document, Splice, splice
from metafix.source.imports import with_import
from metafix.source.index import Line
from metafix.source.workspace import Patch

SMELL_COST = 2.5
DELETION_COST = 2.0  # deleting code is the commonest way to pass tests wrongly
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


def added_smell(edit: Edit) -> float:
    """Return a cost for leaving code that nobody would write, or a small discount for clearing some up."""
    smells = decisions = 0
    for unit, source in zip(edit.units, edit.sources(), strict=True):
        old, new = _measure(unit.document.line_source(unit.node)), _measure(source)
        smells, decisions = smells + new[0] - old[0], decisions + new[1] - old[1]
    return max(SMELL_COST * smells, -0.5) + (DELETION_COST if decisions < 0 else 0)


@lru_cache(maxsize=256)
def _measure(source: str) -> tuple[int, int]:
    """Count a unit's smells, and its statements and terms of conditions."""
    # Past the cache, which is for whole files.
    nodes = list(ast.walk(parse.__wrapped__("if 1:\n" + source if source[:1] in " \t" else source)))
    decisions = sum(
        len(n.values) - 1 if isinstance(n, ast.BoolOp) else isinstance(n, ast.stmt) for n in nodes
    )
    return sum(map(_smells, nodes)), decisions


def _smells(node: ast.AST) -> int:
    """Count the signs that a node only cancels a mistake or disables code."""
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return literal(right) in (0, 1) or literal(left) == 0
        case ast.BinOp(left, operator, right):
            return _repeats(left, right) or literal(right) == (
                0 if isinstance(operator, ast.Add | ast.Sub) else 1
            )
        case ast.Compare(ast.BinOp(_, ast.Add() | ast.Sub(), ast.Constant()), _, [right]):  # `x - 1 == -1`
            return literal(right) is not ...
        case ast.Compare(left, _, [right]):
            return _repeats(left, right) or ... not in (literal(left), literal(right))
        case ast.BoolOp(_, parts) | ast.Call(ast.Name("min" | "max"), parts):
            return _repeats(*parts)
        case ast.Call(ast.Name("sorted" | "set" | "abs" as name), [argument]):  # twice is no more than once
            return name in map(callee, ast.walk(argument))
        case ast.Assign([ast.Name(name)], ast.Name(value)):
            return name == value
        case ast.If(ast.Constant()) | ast.IfExp(ast.Constant()):
            return 1
        case ast.IfExp(_, left, right):
            return _repeats(left, right)
    block = node.body if isinstance(node, Function | ast.If | ast.For | ast.While) else []
    unreachable = sum(
        isinstance(one, ast.Return | ast.Raise | ast.Break | ast.Continue) for one, _ in pairwise(block)
    )
    is_scope = isinstance(node, Function | ast.Lambda) or hasattr(node, "generators")
    return unreachable + (len(_unread(node)) if is_scope else 0)


def _repeats(*parts: ast.expr) -> bool:
    return len(set(map(ast.dump, parts))) < len(parts)


def _unread(scope: ast.AST) -> set[str]:
    bound, read = set(), set()
    for node in ast.walk(scope):
        match node:
            case ast.arg(name) | ast.Name(name, ast.Store()):
                bound.add(name)
            case ast.Name(name):
                read.add(name)
    return bound - read
