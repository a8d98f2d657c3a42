"""The literals that a patch adds, and those on which it keys its behaviour."""

import ast
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from metafix.checks.guards.patch import (
    COMMON_WORDS,
    RAISES,
    UNKNOWN,
    Code,
    Example,
    JudgedPatch,
    Kind,
    callee,
    gist,
    is_arbitrary,
    kind,
    literals,
    squashed,
    whole,
)
from metafix.source.syntax import split_lines, unparse
from metafix.worker.messages import ItemResult

# The constants that code tests for or looks up, and the constants that it then answers with.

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


# The keys and constants that a patch adds to one file, and the evidence for and against them.

FEWEST_NEIGHBOURS = 4


class Additions:
    def __init__(self, patch: JudgedPatch, path: str) -> None:
        self._patch, self._path = patch, path
        self._old_keys, self.old_constants = _known(patch.original(path))
        self._lost: dict[tuple[str, str], set[str]] = {}
        self.code = patch.added[path]
        self.keys = keys(self.code)  # of the changed definitions, old ones too
        old = {(key.group, gist(key.value)) for key in self._old_keys}
        self.new_keys = [k for k in self.keys if kind(k.value) and (k.group, gist(k.value)) not in old]
        self.new_constants = _constants(self.code) - self.old_constants

    def named_by(self, key: Key) -> list[Example]:
        return self._by_input.get(gist(key.value), [])

    def beside(self, key: Key) -> list[Any]:
        """The values in the key's own table or chain of tests."""
        return [other.value for other in self.keys if other.group == key.group]

    def has_precedent(self, key: Key) -> bool:
        """The original already lists such values in the same table or chain of tests."""
        return any(old.group == key.group and _sort(old.value) is _sort(key.value) for old in self._old_keys)

    def is_vocabulary(self, key: Key) -> bool:
        """A word that everyone knows or the task names, or one of a table that goes well beyond the cases."""
        task, sort = self._patch.task, kind(key.value)
        stated = set(map(squashed, " ".join([task.goal, *task.hints]).split()))
        if gist(key.value) in COMMON_WORDS or (sort is not Kind.DATA and str(gist(key.value)) in stated):
            return True
        if sort is Kind.NUMBER and any(is_arbitrary(answer, digits=2) for answer in key.answers):
            return False
        alike = {gist(value) for value in self.beside(key) if kind(value) is sort}
        beyond = len(alike - self._by_input.keys())
        return beyond >= max(2, len(alike) - beyond)

    @cached_property
    def takes_keywords(self) -> bool:
        """Whether, going by the other cases, words are names to this code and not what it computes with."""
        keyed = {gist(key.value) for key in self.new_keys}
        others = [e for e in self._patch.examples if e.expected is not RAISES and keyed.isdisjoint(e.forms)]
        words = [gist(value) for example in others for value in example.inputs if kind(value) is Kind.WORD]
        known = self.old_constants | COMMON_WORDS
        return bool(others) and 2 * sum(word in known for word in words) >= len(words)

    def lost_without(self, key: Key) -> set[str]:
        """The cases that fail when the key, and the new ones beside it, can no longer match."""
        patch = self._patch
        if key.group not in self._lost:
            values = set(map(gist, self.beside(key)))
            alike = [other for other in self.new_keys if gist(other.value) in values]
            changes = {**patch.changes, self._path: blanked(patch.changes[self._path], alike)}
            passing = [outcome.name for outcome in patch.verdict.outcomes if outcome.passed]
            outcomes = patch.judge.run(changes, patch.fixed if patch.judge.tests else passing)
            self._lost[key.group] = {outcome.name for outcome in outcomes if not outcome.passed}
        return self._lost[key.group]

    def serves_other_cases(self, key: Key) -> bool:
        """As "IV" serves "XIV": then it is part of a rule."""
        named = {example.name for new in self.new_keys for example in self.named_by(new)}
        return not self.lost_without(key) <= named

    def is_island(self, example: Example) -> bool:
        """Whether the patch changes this case and none of the inputs derived from it."""
        tried, changed = self._near(example)
        return tried >= FEWEST_NEIGHBOURS and not changed

    def varies_near(self, example: Example) -> bool:
        """Whether the patch gives differing new values near this case, which no one constant could."""
        return len({repr(result.value) for result in self._near(example)[1] if result.returned}) > 1

    def _near(self, example: Example) -> tuple[int, list[ItemResult[Any]]]:
        differential, changes = self._patch.differential, self._patch.changes
        near = [pair for pair in differential.pairs({}, changes) if pair[0].case == example.name]
        # A variant that only respells the input is no evidence of a general rule.
        near = [pair for pair in near if gist(literals(pair[0].source)) != gist(example.inputs)]
        return len(near), [pair[2] for pair in near if not differential.agree(pair)]

    @cached_property
    def _by_input(self) -> dict[Hashable, list[Example]]:
        found = defaultdict(list)
        for example in self._patch.examples:
            for form in example.forms:
                found[form].append(example)
        return dict(found)


@lru_cache(maxsize=32)
def _known(original: str) -> tuple[list[Key], set[Hashable]]:
    return keys(whole(original)), _constants(whole(original))


def _constants(code: Code) -> set[Hashable]:
    values = (code.value(node) for node in code.nodes if isinstance(node, ast.expr))
    return {gist(value) for value in values if value is not UNKNOWN}


def _sort(value: Any) -> Kind:
    """In a table, "s" is as much a word as "sec"."""
    return Kind.WORD if isinstance(value, str) and value.isalpha() else kind(value)
