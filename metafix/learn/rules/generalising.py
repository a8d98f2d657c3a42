"""From one edit to a pattern: what it found becomes holes, and what it brought is kept."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from metafix.learn.rules.edits import Edit
from metafix.learn.rules.pattern import Pattern, hole_name
from metafix.learn.rules.trees import (
    BUILT_IN_NAMES,
    bound_names,
    code_of,
    fields,
    names,
    rebuilt,
    shape,
    walk,
)
from metafix.source.syntax import unparse

# Of a regex or a format: an escape, a set, a directive or a character, each with its quantifier.
_ATOM = re.compile(r"(?s)(?:\\.|\[\^?\]?(?:\\.|[^\]])*\]|%-?\w|.)(?:[*+?]|\{[\d,]+\})?\??")
_EVERYDAY = (0, 1, "", None)  # that one of these is on both sides may be chance
_COLLECTIONS = (ast.List, ast.Tuple, ast.Set, ast.Dict)


@dataclass(frozen=True)
class Setting:
    """What the names in an edit mean."""

    variables: set[str]
    imports: Mapping[str, str]
    defined: set[str]  # by the module before the patch

    def is_library(self, name: str) -> bool:
        return (name in BUILT_IN_NAMES or name in self.imports) and name not in self.variables | self.defined


def generalised(edit: Edit, setting: Setting) -> Pattern | None:
    """None for an edit that teaches nothing, or that leans on something which it does not bring along."""
    old, new = edit.old[0], edit.new[0]
    if pattern := _in_string(old, new):
        return pattern
    if _is_slip(old, new):
        return None
    before, after = _Holes(edit, setting).sides()
    outside = (
        names(*after) - bound_names(*after) - {"self", "cls", *filter(None, map(hole_name, walk(*after)))}
    )
    if all(map(hole_name, after)) or not all(setting.is_library(n) or n in setting.defined for n in outside):
        return None
    imports = sorted(setting.imports[name] for name in outside - names(*before) if name in setting.imports)
    try:
        return Pattern.from_data({"before": code_of(before), "after": code_of(after), "imports": imports})
    except ValueError:
        return None


def _is_slip(old: ast.AST, new: ast.AST) -> bool:
    """Another operator or number, or another entry in a table: the built-in rules know these better."""

    def outline(node: ast.AST) -> list[object]:
        return [
            getattr(part, "id", None) or getattr(part, "attr", None) or type(part)
            for part in walk(node)
            if isinstance(part, ast.expr | ast.stmt)
        ]

    def texts(node: ast.AST) -> list[object]:
        return [
            p.value for p in walk(node) if isinstance(p, ast.Constant) and isinstance(p.value, str | bytes)
        ]

    if isinstance(old, _COLLECTIONS) and type(old) is type(new):
        return len(list(ast.iter_child_nodes(old))) != len(list(ast.iter_child_nodes(new)))
    return isinstance(old, ast.expr) and (outline(old), texts(old)) == (outline(new), texts(new))


def _in_string(old: ast.AST, new: ast.AST) -> Pattern | None:
    match old, new:
        case ast.Constant(str(ours)), ast.Constant(str(theirs)) if re.search(r"[\\\[%]", ours):
            return _piece(_ATOM.findall(ours), _ATOM.findall(theirs))
        case ast.JoinedStr(ours), ast.JoinedStr(theirs) if len(ours) == len(theirs):
            formats = {(_format(a), _format(b)) for a, b in zip(ours, theirs, strict=True)}
            changed = [(before, after) for before, after in formats if before != after]
            return Pattern(*changed[0], in_string=True) if len(changed) == 1 else None
    return None


def _piece(old: list[str], new: list[str]) -> Pattern | None:
    start = _shared(old, new)
    tail = _shared(old[start:][::-1], new[start:][::-1])
    if start + tail == len(old):  # an insertion holds on to its more telling neighbour
        if len("".join(old[start - 1 : start])) >= len("".join(old[start : start + 1])):
            start -= 1
        else:
            tail -= 1
    before, after = ("".join(side[start : len(side) - tail]) for side in (old, new))
    return Pattern(before, after, in_string=True) if len(before + after) <= 200 else None


def _shared(one: list[str], other: list[str]) -> int:
    """The length of the common start."""
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _format(part: ast.expr) -> str:
    """The end of a field of an f-string, such as `:.2f}`."""
    if not isinstance(part, ast.FormattedValue):
        return ""
    return unparse(ast.FormattedValue(ast.Name("_"), part.conversion, part.format_spec)).removeprefix("{_")


class _Holes:
    def __init__(self, edit: Edit, setting: Setting) -> None:
        self._old, self._new, self._setting = edit.old, edit.new, setting
        self._counts = [Counter(map(shape, walk(*side))) for side in (edit.old, edit.new)]
        self._fixed = set(self._structure())
        self._by_node: dict[ast.AST, str] = {}
        self._by_shape: dict[Any, str] = {}
        self._made = 0

    def sides(self) -> tuple[list[ast.AST], list[ast.AST]]:
        old, new = self._old[0], self._new[0]
        if isinstance(old, ast.Call) and isinstance(new, ast.Call) and (added := _added_keywords(old, new)):
            # `key=` mends sorted(), max() and .sort() alike, whatever else they are given.
            callee, rest = ast.Name(self._fresh()), ast.Constant(...)
            return [ast.Call(callee, [rest], [])], [ast.Call(callee, [rest], rebuilt(added, self._in_new))]
        if isinstance(old, ast.expr) and not isinstance(old, ast.Name) and self._reaches_into(old):
            self._fixed.add(old)
        if len(self._old) == len(self._new) == 1 and type(old) is type(new):
            self._pair_up(old, new)
        before = rebuilt(self._old, self._in_old)
        return before, rebuilt(self._new, self._in_new)

    def _structure(self) -> Iterator[ast.AST]:
        """Nodes that say what the code does, as opposed to what it works on."""
        for node in walk(*self._old, *self._new):
            match node:
                case ast.Call(ast.Attribute() as callee):
                    yield callee
                case ast.JoinedStr(parts) | ast.FormattedValue(format_spec=ast.JoinedStr(parts)):
                    yield from parts
                    yield from filter(None, [getattr(node, "format_spec", None)])
                case ast.Slice() | ast.Starred():
                    yield node
            head = node.func if isinstance(node, ast.Call) else getattr(node, "value", None)
            if isinstance(node, ast.Call | ast.Attribute) and self._is_library(head):
                yield from filter(None, [head])
        yield from filter(self._is_library, self._old)

    def _is_library(self, node: object) -> bool:
        return isinstance(node, ast.Name) and self._setting.is_library(node.id)

    def _reaches_into(self, old: ast.AST) -> bool:
        """Whether the new code keeps the old whole and also uses a variable of it, as `x[0] if x else 0`."""
        kept = shape(old)
        rest = rebuilt(self._new, lambda node: ast.Constant(None) if shape(node) == kept else None)
        return bool(names(*rest) & names(old) & self._setting.variables)

    def _pair_up(self, old: ast.AST, new: ast.AST) -> None:
        """Parts that stay in their places get a hole each, even if two of them happen to be equal."""
        for field, value in fields(old):
            ours, theirs = (
                side if isinstance(side, list) else [side] for side in (value, getattr(new, field))
            )
            if ours and isinstance(ours[0], ast.stmt) and shape(ours) == shape(theirs):
                del ours[1:], theirs[1:]  # one hole takes a whole block
            for a, b in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
                if shape(a) == shape(b) and self._may_be_hole(a):
                    self._by_node[a] = self._by_node[b] = self._by_shape[shape(a)] = self._fresh()
                elif isinstance(a, ast.comprehension):
                    self._pair_up(a, b)

    def _in_old(self, node: ast.AST) -> ast.AST | None:
        if node in self._by_node or not self._may_be_hole(node):
            return self._hole(node, self._by_node.get(node))
        if self._counts[1][shape(node)] or (isinstance(node, ast.Name) and not self._is_library(node)):
            return self._hole(node, self._name_for(shape(node)))
        return None

    def _in_new(self, node: ast.AST) -> ast.AST | None:
        if node in self._by_node or not self._may_be_hole(node):
            return self._hole(node, self._by_node.get(node))
        if shape(node) in self._by_shape or self._is_at_hand(node):
            return self._hole(node, self._name_for(shape(node)))
        return None

    def _is_at_hand(self, node: ast.AST) -> bool:
        """A value of the surrounding code, for which the search must find a counterpart."""
        if isinstance(node, ast.Attribute) and names(node) == {"self"}:
            return True
        inner = (part for part in walk(*self._new) if isinstance(part, ast.comprehension | ast.arguments))
        own = bound_names(*inner) - names(*self._old)
        return isinstance(node, ast.Name) and node.id in self._setting.variables - own - {"self", "cls"}

    def _may_be_hole(self, node: object) -> bool:
        if not isinstance(node, ast.expr | ast.stmt) or node in self._fixed:
            return False
        if isinstance(node, ast.Constant) and node.value in _EVERYDAY:
            return self._counts[0][shape(node)] == self._counts[1][shape(node)]
        return self._old[0] not in self._fixed or shape(node) != shape(self._old[0])

    def _name_for(self, key: Any) -> str:
        if key not in self._by_shape:
            self._by_shape[key] = self._fresh()
        return self._by_shape[key]

    def _fresh(self) -> str:
        self._made += 1
        return f"_{self._made}"

    @staticmethod
    def _hole(node: ast.AST, name: str | None) -> ast.AST | None:
        if not name:
            return None
        return ast.Expr(ast.Name(name)) if isinstance(node, ast.stmt) else ast.Name(name)


def _added_keywords(old: ast.Call, new: ast.Call) -> list[ast.keyword]:
    added = [keyword for keyword in new.keywords if shape(keyword) not in shape(old.keywords)]
    rest = ast.Call(new.func, new.args, [keyword for keyword in new.keywords if keyword not in added])
    return added if shape(rest) == shape(old) else []
