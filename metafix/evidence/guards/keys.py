"""The constants that code tests for or looks up, and the constants that it then answers with."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from metafix.evidence.guards.code import UNKNOWN, Code, callee
from metafix.evidence.guards.examples import RAISES
from metafix.source.syntax import split_lines, unparse

_TEXT_SEARCHES = frozenset(
    {"startswith", "endswith", "find", "index", "count", "replace", "removeprefix", "removesuffix", "__eq__"}
)
_PATTERN_SEARCHES = frozenset({"compile", "match", "fullmatch", "search", "sub"})
_DECODERS = frozenset({"decode", "fromhex", "b64decode", "unhexlify", "bytes"})
_ABSENT: dict[type, object] = {str: "\ue000", bytes: b"\xff\xfe\xfd"}
_OUTPUTS = frozenset({"print", "write", "write_text", "append", "exit"})


@dataclass(frozen=True, eq=False)
class Key:
    value: Any
    node: ast.expr | ast.pattern  # where it is written
    group: tuple[str, str]  # shared by the keys of one table, or of one chain of tests
    subject: ast.expr | None = None  # what it is compared with
    answers: tuple[Any, ...] = ()
    is_partial: bool = False  # it is sought inside the subject


def keys(code: Code) -> list[Key]:
    return [key for node in code.nodes for key in _keys(code, node) if key.value is not UNKNOWN]


def blanked(text: str, chosen: Sequence[Key]) -> str:
    """`text` with each key replaced by a constant that nothing equals."""
    source = text.encode()  # columns count bytes
    starts = [0, *accumulate(len(line.encode()) for line in split_lines(text))]
    limit = len(source)
    for key in sorted(chosen, key=lambda key: (key.node.lineno, key.node.col_offset), reverse=True):
        start = starts[key.node.lineno - 1] + key.node.col_offset
        end = starts[(key.node.end_lineno or 1) - 1] + (key.node.end_col_offset or 0)
        if end <= limit:
            absent = ascii(_ABSENT.get(type(key.value), 982_451_653)).encode()
            source, limit = source[:start] + absent + source[end:], start
    return source.decode(errors="replace")


def _keys(code: Code, node: ast.AST) -> Iterator[Key]:
    match node:
        case ast.Compare(left, [sign], [right]):
            yield from _compared(code, node, left, sign, right)
        case ast.Compare(
            ast.Constant(int(low)) as bound, [first, second], [subject, ast.Constant(int(high))]
        ):
            only = low + isinstance(first, ast.Lt)  # a range may hold a single integer
            if only == high - isinstance(second, ast.Lt):
                group = code.homes[node], unparse(subject)
                yield Key(only, bound, group, subject, _consequence(code, node, True))
        case ast.Dict(names, values):
            index = _looked_up_by(code, node)
            for name, value in zip(names, values, strict=True):
                if name:
                    yield Key(code.value(name), name, _table(code, node), index, (code.value(value),))
        case ast.List(rows) | ast.Tuple(rows) | ast.Set(rows) if not _is_row(code, node):
            for row in rows:
                *cells, last = getattr(row, "elts", None) or [row]
                answers = (code.value(last),) if cells else ()
                for cell in cells or [last]:
                    yield Key(code.value(cell), cell, _table(code, node), None, answers)
        case ast.Assign([ast.Subscript(table, name)], value):
            yield Key(code.value(name), name, ("", unparse(table)), None, (code.value(value),))
        case ast.match_case(pattern, _, body) if isinstance(match := code.parents[node], ast.Match):
            group = code.homes[node], unparse(match.subject)
            for choice in pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]:
                yield Key(_matched(code, choice), choice, group, match.subject, _given(code, body))
        case ast.Call(ast.Attribute(subject, method), [sought, *rest]):
            yield from _searched(code, node, subject, method, sought, rest)
        case ast.Call() if code.dotted(node.func) == "dict":
            for word in node.keywords:
                yield Key(word.arg, word.value, _table(code, node), None, (code.value(word.value),))


def _compared(
    code: Code, test: ast.Compare, left: ast.expr, sign: ast.cmpop, right: ast.expr
) -> Iterator[Key]:
    def key(node: ast.expr, subject: ast.expr, is_partial: bool = False) -> Key:
        answers = _consequence(code, test, isinstance(sign, ast.Eq | ast.In))
        group = code.homes[test], unparse(subject)
        return Key(code.value(node), node, group, subject, answers, is_partial)

    if isinstance(sign, ast.Eq | ast.NotEq):
        yield from (key(left, right), key(right, left))
        for side, other in ((left, right), (right, left)):
            if callee(code.resolved(side)) in _DECODERS:
                yield from (
                    key(part, other)
                    for part in ast.walk(code.resolved(side))
                    if isinstance(part, ast.Constant)
                )
    elif isinstance(sign, ast.In | ast.NotIn):
        yield key(left, right, is_partial=True)
        yield from (key(member, left) for member in getattr(code.resolved(right), "elts", ()))


def _searched(
    code: Code, call: ast.Call, subject: ast.expr, method: str, sought: ast.expr, rest: Sequence[ast.expr]
) -> Iterator[Key]:
    group = code.homes[call], f"{unparse(subject)}.{method}"
    if method in _TEXT_SEARCHES:
        answers = tuple(map(code.value, rest)) if method == "replace" else _consequence(code, call, True)
        for node in getattr(code.resolved(sought), "elts", [sought]):
            yield Key(code.value(node), node, group, subject, answers, is_partial=True)
    elif method in _PATTERN_SEARCHES and isinstance(pattern := code.value(sought), str):
        for branch in pattern.split("|"):
            bare = re.sub(r"\\[sbAZ][*+?]?|\(\?[:i]\)?|[$^()]", "", branch)
            if not re.search(r"\\\w|(?<!\\)[\[{*+]", bare):
                yield Key(
                    bare.replace("\\", ""), sought, group, subject, _consequence(code, call, True), True
                )
    elif method == "loads" and isinstance(table := code.value(call), dict):
        yield from (Key(name, sought, group, None, (value,)) for name, value in table.items())


def _matched(code: Code, pattern: ast.pattern) -> Any:
    if isinstance(pattern, ast.MatchSequence):
        parts = tuple(_matched(code, part) for part in pattern.patterns)
        return UNKNOWN if UNKNOWN in parts else parts
    return code.value(pattern.value) if isinstance(pattern, ast.MatchValue) else UNKNOWN


def _consequence(code: Code, test: ast.expr, holds: bool) -> tuple[Any, ...]:
    """What follows when the key is found, which makes `test` come out as `holds`."""
    child: ast.AST = test
    for parent in code.ancestors(test):
        match parent:
            case ast.UnaryOp(ast.Not()):
                holds = not holds
            case ast.If(condition, body, orelse) if child is condition:
                return _given(code, body if holds else orelse)
            case ast.IfExp(condition, body, orelse) if child is condition:
                return (code.value(body if holds else orelse),)
            case ast.Return(ast.BoolOp(sign)) if holds == isinstance(sign, ast.Or):
                return (holds,)
            case ast.stmt():
                break
        child = parent
    return ()


def _given(code: Code, body: Sequence[ast.stmt]) -> tuple[Any, ...]:
    answers = []
    for statement in body:
        match statement:
            case ast.Raise():
                answers.append(RAISES)
            case ast.Return(value) | ast.Assign(value=value) | ast.Expr(ast.Yield(value)):
                answers.append(code.value(value) if value else None)
            case ast.Expr(ast.Call(args=[value, *_]) as call) if callee(call) in _OUTPUTS:
                answers.append(code.value(value))
    return tuple(answers)


def _is_row(code: Code, node: ast.AST) -> bool:
    return isinstance(code.parents[node], ast.List | ast.Tuple | ast.Set)


def _table(code: Code, node: ast.AST) -> tuple[str, str]:
    statement = next((parent for parent in code.ancestors(node) if isinstance(parent, ast.stmt)), None)
    target = getattr(statement, "targets", [getattr(statement, "target", None)])[0]
    return ("", unparse(target)) if target else (code.homes[node], "")


def _looked_up_by(code: Code, table: ast.Dict) -> ast.expr | None:
    for node in code.nodes:
        match node:
            case (
                ast.Subscript(owner, subject, ast.Load())
                | ast.Call(ast.Attribute(owner, "get"), [subject, *_])
                | ast.Compare(subject, [ast.In()], [owner])
            ):
                if code.resolved(owner) is table:
                    return subject
    return None
