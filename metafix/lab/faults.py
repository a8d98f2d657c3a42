"""The faults that practice can plant in some code, in a seeded order.

They are the mistakes of editing, and are not drawn from the search's rules, which would flatter it.
"""

import ast
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from math import sqrt
from typing import Literal

from metafix.judge.blame import undoing
from metafix.source.definitions import Definition, Function, enclosing, is_docstring, names_read
from metafix.source.diff import patched
from metafix.source.document import Document, Span, splice
from metafix.source.history import Change
from metafix.source.syntax import INTERPOLATED
from metafix.source.workspace import Patch, Workspace
from metafix.store import digest

FaultKind = Literal["slip", "dropped branch", "dropped call", "undone commit"]
Edits = Iterator[tuple[Span, str]]
OPERATORS = {
    ast.Lt: ("<", "<= >"),
    ast.LtE: ("<=", "<"),
    ast.Gt: (">", ">= <"),
    ast.GtE: (">=", ">"),
    ast.Eq: ("==", "!="),
    ast.NotEq: ("!=", "=="),
    ast.Add: ("+", "-"),
    ast.Sub: ("-", "+"),
    ast.Mult: ("*", "+"),
    ast.Div: ("/", "//"),
    ast.FloorDiv: ("//", "/ %"),
    ast.And: ("and", "or"),
    ast.Or: ("or", "and"),
}
LONGEST_WORD = 30  # a longer text is a message


@dataclass(frozen=True)
class PlantedFault:
    """A change to one definition. It can be planted for as long as that definition stays as it was."""

    path: str
    function: str
    line: int
    kind: FaultKind
    sound: str
    faulty: str
    task: str = ""
    paths: list[str] = field(default_factory=list)  # the task file, from the root; or pytest's command
    seal: str = ""  # shows that this very store recorded `paths`

    @property
    def name(self) -> str:
        return digest(json.dumps([self.task, self.path, self.function, self.sound, self.faulty]).encode())[:8]

    @property
    def is_for_judging(self) -> bool:
        """Return which half the function is in. No seed moves it, so none is learned from and judged on."""
        return int(digest(json.dumps([self.path, self.function]).encode()), 16) % 2 == 1

    def planted_in(self, workspace: Workspace) -> Patch:
        """Return the patch that plants the fault, which is empty if the definition has changed."""
        document = Document(
            self.path, workspace.files[self.path].text if self.path in workspace.files else ""
        )
        for found in document.definitions:
            if found.name == self.function and found.source(document.text) == self.sound:
                return {self.path: splice(document.text, [(*document.line_span(found.node), self.faulty)])}
        return {}


def shuffled(faults: Iterable[PlantedFault], seed: int) -> Iterator[PlantedFault]:
    """Yield the kinds in turn, slips twice as often. A definition's share is the square root of its size."""
    rng, groups = random.Random(seed), defaultdict(list)
    for fault in faults:
        groups[fault.kind, fault.path, fault.function].append(fault)
    drawn = [(rng.random() * sqrt(len(own)), fault) for own in groups.values() for fault in own]
    by_kind = defaultdict(list)
    for _, fault in sorted(drawn, key=lambda pair: pair[0]):
        by_kind[fault.kind].append(fault)
    slips = by_kind.pop("slip", [])
    return filter(None, chain(*zip_longest(slips[::2], *by_kind.values(), slips[1::2])))


def undone_commit(workspace: Workspace, change: Change) -> Iterator[PlantedFault]:
    """Yield a fault for each definition that the commit changed, which takes that back."""
    within = defaultdict(list)
    for hunk in undoing(workspace, change):
        text = workspace.files[hunk.path].text
        found = enclosing(text, max(hunk.end, 1)) if hunk.path.endswith(".py") else None
        if found and _may_hold_a_fault(found) and found.first_line <= hunk.start + 1:
            within[hunk.path, found].append(hunk)
    for (path, found), hunks in within.items():
        sound, shift = found.source(workspace.files[path].text), found.first_line - 1
        faulty = patched(
            sound, (replace(hunk, start=hunk.start - shift, end=hunk.end - shift) for hunk in hunks)
        )
        if faulty.strip():
            yield PlantedFault(path, found.name, hunks[0].start + 1, "undone commit", sound, faulty)


def mistakes(document: Document) -> Iterator[PlantedFault]:
    """Yield every slip, dropped branch and dropped call that could be made in a file."""
    text = document.text
    for found in filter(_may_hold_a_fault, document.definitions):
        sound, whole, nodes = found.source(text), document.line_span(found.node), list(_parts(found.node))
        assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        variables = sorted((assigned | {n.arg for n in nodes if isinstance(n, ast.arg)}) - {"self", "cls"})
        # Nobody cuts the statement `f(x)` down to `x`.
        bare = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            kinds: dict[FaultKind, Edits] = {"slip": _slips(document, node, variables)}
            if node not in bare:
                kinds["dropped branch"] = _dropped_branches(document, node)
                kinds["dropped call"] = _dropped_calls(document, node)
            for kind, edits in kinds.items():
                for (start, end), new in edits:
                    line = found.first_line + text.count("\n", whole[0], start)
                    faulty = splice(text, [(start, end, new)], whole)
                    yield PlantedFault(document.path, found.name, line, kind, sound, faulty)


def _slips(document: Document, node: ast.AST, variables: Sequence[str]) -> Edits:
    span, source = document.span, document.source
    match node:
        case (
            ast.Compare(left, [op, *_], [right, *_])
            | ast.BinOp(left, op, right)
            | ast.AugAssign(left, op, right)
            | ast.BoolOp(op, [left, right, *_])
        ) if type(op) in OPERATORS:
            old, others = OPERATORS[type(op)]
            at = document.text.find(old, span(left)[1], span(right)[0])
            yield from (((at, at + len(old)), new) for new in others.split() if at >= 0)
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            yield span(node), source(operand)
        case ast.Constant(bool(value)):
            yield span(node), str(not value)
        case ast.Constant(int(value)):
            yield from ((span(node), str(new)) for new in (value + 1, value - 1) if new >= 0)
        case ast.Constant(str(value)) if 1 < len(value) <= LONGEST_WORD and " " not in value.strip():
            middle = sum(span(node)) // 2
            yield (middle, middle + 1), ""
        case ast.Name(name, ast.Load()) if name in variables:
            yield span(node), variables[variables.index(name) - 1]
        case ast.Call(args=[one, other, *_]) if not isinstance(other, ast.Starred):
            between = document.text[span(one)[1] : span(other)[0]]
            yield (span(one)[0], span(other)[1]), source(other) + between + source(one)


def _dropped_branches(document: Document, node: ast.AST) -> Edits:
    lines = document.line_span
    match node:
        case ast.If(orelse=[]):
            yield lines(node), ""
        case ast.If(body=[*_, last], orelse=[ast.If() as arm]) if document.source(arm).startswith("elif"):
            yield (lines(last)[1], lines(arm.body[-1])[1]), ""
        case ast.If(body=[*_, last]):
            yield (lines(last)[1], lines(node)[1]), ""
        case ast.IfExp(body=one, orelse=other) | ast.BoolOp(values=[one, other]):
            yield document.span(node), document.source(one)
            yield document.span(node), document.source(other)


def _dropped_calls(document: Document, node: ast.AST) -> Edits:
    match node:
        case ast.Expr(ast.Call()):
            yield document.line_span(node), ""
        case ast.Assign([ast.Name(name)], ast.Call() as call) if name in names_read(call):
            yield document.line_span(node), ""
        case ast.Call(ast.Attribute(owner), []) if document.source(owner) not in ("self", "cls", "super()"):
            yield document.span(node), document.source(owner)
        case ast.Call(args=[only], keywords=[]) if not isinstance(only, ast.Starred):
            yield document.span(node), document.source(only)


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    """Walk the node, but not annotations, decorators, docstrings or errors, which tests seldom look at."""
    yield node
    if isinstance(node, (ast.Raise, *INTERPOLATED)):
        return
    idle = [getattr(node, "annotation", None), getattr(node, "returns", None)]
    idle += getattr(node, "decorator_list", [])
    for child in ast.iter_child_nodes(node):
        if child not in idle and not is_docstring(child):
            yield from _parts(child)


def _may_hold_a_fault(found: Definition) -> bool:
    is_constant = isinstance(found.node, ast.Assign | ast.AnnAssign) and not found.short_name.startswith("__")
    return bool(found.name) and (isinstance(found.node, Function) or is_constant)
