"""The faults that could be planted in some code, in a seeded order.

They are the mistakes of editing, and are not drawn from the search's rules, which would flatter it.
"""

import ast
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from math import sqrt
from operator import itemgetter
from typing import NamedTuple

from metafix.judge.blame import undoing
from metafix.learn.practice.faults import Kind
from metafix.source.definitions import Definition, Function, enclosing, is_docstring, is_python
from metafix.source.diff import Hunk, patched
from metafix.source.document import Document
from metafix.source.history import Change
from metafix.source.syntax import INTERPOLATED
from metafix.source.workspace import Workspace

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
_NAME_ALONE = re.compile(r"^\s*[\w.]+$", re.MULTILINE)
Splice = tuple[int, int, str]


class Mutation(NamedTuple):
    kind: Kind
    path: str
    definition: Definition
    faulty: str  # the definition's new text

    def line(self, sound: str) -> int:
        pairs = zip_longest(sound.split("\n"), self.faulty.split("\n"))
        return self.definition.first_line + next((n for n, (old, new) in enumerate(pairs) if old != new), 0)


def mutations(texts: Mapping[str, str], undone: Iterable[Mutation], seed: int) -> Iterator[Mutation]:
    """The kinds take turns, slips twice as often. A definition's share is the square root of its size."""
    rng, groups = random.Random(seed), dict[Kind, dict[object, list[Mutation]]]()
    for each in chain(*(_in_file(Document(path, text)) for path, text in sorted(texts.items())), undone):
        groups.setdefault(each.kind, {}).setdefault((each.path, each.definition), []).append(each)
    orders = {}
    for kind, by_definition in groups.items():
        drawn = [(rng.random() * sqrt(len(own)), each) for own in by_definition.values() for each in own]
        orders[kind] = [each for _, each in sorted(drawn, key=itemgetter(0))]
    slips = orders.pop("slip", [])
    in_turn = filter(None, chain(*zip_longest(slips[::2], *orders.values(), slips[1::2])))
    return (each for each in in_turn if not _is_left_dangling(each, texts[each.path]))


def undone_commits(workspace: Workspace, changes: Sequence[Change]) -> Iterator[Mutation]:
    """What each did to one definition, taken back."""
    for change in changes:
        within: dict[tuple[str, Definition], list[Hunk]] = {}
        for hunk in undoing(workspace, change) if change.commit else ():
            text = workspace.files[hunk.path].text
            found = enclosing(text, max(hunk.end, 1)) if hunk.path.endswith(".py") else None
            if found and _may_hold_a_fault(found) and found.first_line <= hunk.start + 1:
                within.setdefault((hunk.path, found), []).append(hunk)
        for (path, found), own in within.items():
            shift = found.first_line - 1
            moved = (Hunk(path, hunk.start - shift, hunk.end - shift, hunk.lines) for hunk in own)
            faulty = patched(found.source(workspace.files[path].text), moved)
            if faulty.strip():
                yield Mutation("undone commit", path, found, faulty)


def _in_file(document: Document) -> Iterator[Mutation]:
    for found in filter(_may_hold_a_fault, document.definitions if is_python(document.text) else ()):
        first, last = document.line_span(found.node)
        names = sorted({each.arg for each in ast.walk(found.node) if isinstance(each, ast.arg)} | _set(found))
        for node in _working_parts(found.node):
            kinds: dict[Kind, Iterator[Splice]] = {
                "slip": _slips(document, node, names),
                "dropped branch": _dropped_branches(document, node),
                "dropped call": _dropped_calls(document, node),
            }
            for kind, splices in kinds.items():
                for start, end, new in splices:
                    faulty = document.text[first:start] + new + document.text[end:last]
                    yield Mutation(kind, document.path, found, faulty)


def _slips(document: Document, node: ast.AST, names: Sequence[str]) -> Iterator[Splice]:
    span, source = document.span, document.source
    match node:
        case (
            ast.Compare(left, [op, *_], [right, *_])
            | ast.BinOp(left, op, right)
            | ast.AugAssign(left, op, right)
            | ast.BoolOp(op, [left, right, *_])
        ) if type(op) in OPERATORS:
            old, others = OPERATORS[type(op)]
            if (at := document.text.find(old, span(left)[1], span(right)[0])) >= 0:
                yield from ((at, at + len(old), new) for new in others.split())
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            yield *span(node), source(operand)
        case ast.Constant(bool(value)):
            yield *span(node), str(not value)
        case ast.Constant(int(value)):
            yield from ((*span(node), str(new)) for new in (value + 1, value - 1) if new >= 0)
        case ast.Constant(str(value)) if 1 < len(value) <= LONGEST_WORD and " " not in value.strip():
            start, end = span(node)
            yield (start + end) // 2, (start + end) // 2 + 1, ""
        case ast.Name(name, ast.Load()) if name in names and name not in ("self", "cls"):
            others_ = [each for each in names if each not in ("self", "cls")]
            yield *span(node), others_[others_.index(name) - 1]
        case ast.Call(args=[one, other, *_]) if not isinstance(other, ast.Starred):
            between = document.text[span(one)[1] : span(other)[0]]
            yield span(one)[0], span(other)[1], source(other) + between + source(one)


def _dropped_branches(document: Document, node: ast.AST) -> Iterator[Splice]:
    match node:
        case ast.If(orelse=[]):
            yield *document.line_span(node), ""
        case ast.If(body=[*_, last], orelse=[ast.If(body=[*_, end]) as arm]) if (
            document.source(arm).startswith("elif") and arm.orelse
        ):
            yield document.line_span(last)[1], document.line_span(end)[1], ""
        case ast.If(body=[*_, last]):
            yield document.line_span(last)[1], document.line_span(node)[1], ""
        case ast.IfExp(body=one, orelse=other):
            yield from ((*document.span(node), document.source(kept)) for kept in (one, other))
        case ast.BoolOp(values=[one, other]):
            yield from ((*document.span(node), document.source(kept)) for kept in (one, other))


def _dropped_calls(document: Document, node: ast.AST) -> Iterator[Splice]:
    match node:
        case ast.Expr(ast.Call()):
            yield *document.line_span(node), ""
        case ast.Assign([ast.Name(name)], ast.Call() as call) if name in _read(call):
            yield *document.line_span(node), ""
        case ast.Call(ast.Attribute(owner), []) if not re.fullmatch(
            r"self|cls|super\(\)", document.source(owner)
        ):
            yield *document.span(node), document.source(owner)
        case ast.Call(args=[only], keywords=[]) if not isinstance(only, ast.Starred):
            yield *document.span(node), document.source(only)


def _working_parts(node: ast.AST) -> Iterator[ast.AST]:
    """Without annotations, decorators, docstrings and the wording of errors, which tests seldom look at."""
    yield node
    for field, value in ast.iter_fields(node) if not isinstance(node, (ast.Raise, *INTERPOLATED)) else ():
        for child in value if isinstance(value, list) else [value]:
            is_idle = field in ("annotation", "returns", "decorator_list") or is_docstring(child)
            if isinstance(child, ast.AST) and not is_idle:
                yield from _working_parts(child)


def _is_left_dangling(mutation: Mutation, text: str) -> bool:
    """Nobody cuts the statement `f(x)` down to `x`."""
    sound = mutation.definition.source(text)
    return mutation.kind == "dropped call" and len(_NAME_ALONE.findall(mutation.faulty)) > len(
        _NAME_ALONE.findall(sound)
    )


def _may_hold_a_fault(found: Definition) -> bool:
    is_constant = isinstance(found.node, ast.Assign | ast.AnnAssign) and not found.short_name.startswith("__")
    return bool(found.name) and (isinstance(found.node, Function) or is_constant)


def _set(found: Definition) -> set[str]:
    names = (each for each in ast.walk(found.node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _read(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
