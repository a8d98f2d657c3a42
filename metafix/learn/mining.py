"""Finds the rules that an accepted patch teaches: its smallest edits, with what they kept as holes."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from metafix.learn.patterns import (
    Pattern,
    bound_names,
    code_of,
    fields,
    hole_name,
    imports_by_name,
    names,
    rebuilt,
    shape,
    walk,
)
from metafix.source.definitions import Import, is_docstring, is_python, parse, statements
from metafix.source.diff import differences
from metafix.source.files import SourceFile
from metafix.source.index import bindings

MOST_RULES = 4  # a patch with more ideas than this is a rewrite, and its pieces mean nothing alone
Edits = Iterator[tuple[list[Any], list[Any]]]  # the old and new code: one expression, or statements


def mine(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[Pattern]:
    found: list[Pattern] = []
    for path in after.keys() & before.keys():
        old, new = (SourceFile(Path(path), side[path]).text for side in (before, after))
        if is_python(old) and is_python(new):
            found += _in_module(parse(old), parse(new))
    distinct = sorted(set(found), key=lambda pattern: pattern.name)
    return distinct if len(distinct) <= MOST_RULES else []


def _in_module(old: ast.Module, new: ast.Module) -> Iterator[Pattern]:
    imports = imports_by_name(*ast.walk(new))
    known = {*vars(builtins), *imports, *bindings(old), "self", "cls"}
    originals = {found.name: found.node for found in statements(old.body)}
    constants = _steps(new.body, new, known)
    for found in statements(new.body):
        original = originals.get(found.name)
        if original and not isinstance(original, ast.ClassDef) and shape(original) != shape(found.node):
            variables = bound_names(original) - {"self", "cls"}
            steps = constants | _steps(walk(found.node), found.node, variables)
            for edit in _in_block(_plain([original], {}), _plain([found.node], steps)):
                if pattern := _generalised(*edit, variables, known, imports):
                    yield pattern


def _steps(code: Iterable[ast.AST], scope: ast.AST, old_names: set[str]) -> dict[str, ast.expr]:
    """Return the values that the patch gave a new name to, and reads only once."""
    uses = Counter(node.id for node in walk(scope) if isinstance(node, ast.Name))
    found: dict[str, ast.expr] = {}
    for node in code:
        match node:
            case ast.Assign([ast.Name(name)], value) if name not in old_names and uses[name] == 2:
                if name not in names(value, *found.values()):  # or it would be inlined for ever
                    found[name] = value
    return found


def _plain(code: Any, steps: Mapping[str, ast.expr]) -> Any:
    """Return the code without docstrings and imports, and with its steps inlined.

    `clean = text.strip(); return int(clean)` and `return int(text.strip())` should teach the same rule.
    """

    def plain(node: ast.AST) -> Any:
        match node:
            case ast.Assign([ast.Name(name)]) if name in steps:
                return []
            case ast.Name(name) if name in steps:
                return _plain(steps[name], steps)
        return [] if isinstance(node, Import) or is_docstring(node) else None

    return rebuilt(code, plain)


def _in_block(old: list[ast.stmt], new: list[ast.stmt]) -> Edits:
    for i, j, k, m in differences(shape(old), shape(new)):
        if i == j < len(old):  # an insertion holds on to the statement after it, or else before it
            yield [old[j]], [*new[k:m], old[j]]
        elif i == j and old:
            yield [old[-1]], [old[-1], *new[k:m]]
        elif j - i == m - k:
            for pair in zip(old[i:j], new[k:m], strict=True):
                yield from _narrowed(*pair)
        elif i < j and k < m:
            yield old[i:j], new[k:m]


def _narrowed(old: Any, new: Any) -> Edits:
    """Yield the edits between two nodes, each at the smallest part that means something alone."""
    if type(old) is not type(new) or shape(old) in map(shape, walk(*ast.iter_child_nodes(new))):
        yield [old], [new]
        return
    parts: list[tuple[Any, Any]] = []
    for field, ours in fields(old):
        theirs = getattr(new, field)
        if isinstance(ours, list) and ours and isinstance(ours[0], ast.stmt):
            yield from _in_block(ours, theirs)
        elif isinstance(ours, list) and len(ours) == len(theirs):
            parts += zip(ours, theirs, strict=True)
        else:
            parts.append((ours, theirs))
    differing = [(ours, theirs) for ours, theirs in parts if shape(ours) != shape(theirs)]
    if len(differing) == 1 and all(isinstance(part, ast.AST) for part in differing[0]):
        inner = list(_narrowed(*differing[0]))
        if inner and all(_stands_alone(part, old) for edit in inner for part in edit[0]):
            yield from inner
            return
    if differing:
        yield [old], [new]


def _stands_alone(node: ast.AST, parent: ast.AST) -> bool:
    """Return whether it means something without its parent, unlike a number or a part of an f-string."""
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and not isinstance(parent, ast.JoinedStr)
    is_piece = isinstance(node, ast.Slice | ast.FormattedValue)
    is_format = node is getattr(parent, "format_spec", None)
    return isinstance(node, ast.expr | ast.stmt) and not is_piece and not is_format


def _generalised(
    old: list[ast.AST], new: list[ast.AST], variables: set[str], known: set[str], imports: Mapping[str, str]
) -> Pattern | None:
    """Return the edit as a rule, unless it teaches nothing or needs a name that it does not bring along."""
    if _outline(old) == _outline(new):  # another operator or number, which the built-in rules know better
        return None
    before, after = _with_holes(old, new, variables)
    outside = names(*after) - bound_names(*after) - set(map(hole_name, walk(*after)))
    if all(map(hole_name, after)) or not outside <= known:
        return None
    lines = sorted(imports[name] for name in outside - names(*before) if name in imports)
    try:
        return Pattern(code_of(before), code_of(after), tuple(lines))
    except ValueError:
        return None


def _outline(code: list[ast.AST]) -> list[object]:
    """Return the code's forms, names and texts, without its operators and numbers."""
    nodes = [node for node in walk(*code) if isinstance(node, ast.expr | ast.stmt | ast.keyword)]
    return [(type(node), *(value for _, value in fields(node) if isinstance(value, str))) for node in nodes]


def _with_holes(old: list[Any], new: list[Any], variables: set[str]) -> tuple[list[Any], list[Any]]:
    """Return both sides with a hole for each variable, and for each part that the edit only keeps."""
    holes: dict[object, str] = {}
    kept = set(map(shape, walk(*new)))
    # These say what the code does, as opposed to what it works on.
    fixed: set[object] = {node.func for node in walk(*old, *new) if isinstance(node, ast.Call)}
    for node in walk(*old, *new):
        if isinstance(node, ast.JoinedStr | ast.FormattedValue):
            fixed.update(getattr(node, "values", None) or [getattr(node, "format_spec", None)])

    def hole(node: ast.AST, is_new: bool = True) -> ast.AST | None:
        key = shape(node)
        if isinstance(node, ast.Name):
            is_hole = node.id in variables
        elif node in fixed or isinstance(node, ast.Slice | ast.Starred):
            is_hole = False
        elif is_new:
            is_hole = key in holes
        else:
            is_hole = isinstance(node, ast.expr | ast.stmt) and key in kept
        if not is_hole:
            return None
        name = ast.Name(holes.setdefault(key, f"_{len(holes) + 1}"))
        return ast.Expr(name) if isinstance(node, ast.stmt) else name

    match old, new:
        case [ast.Call() as one], [ast.Call() as other] if shape(one) == shape(
            ast.Call(other.func, other.args, other.keywords[: len(one.keywords)])
        ):
            # `key=` fixes sorted(), max() and .sort() alike, whatever else they are given.
            callee, rest = ast.Name(holes.setdefault(None, "_1")), ast.Constant(...)
            added = rebuilt(other.keywords[len(one.keywords) :], hole)
            return [ast.Call(callee, [rest], [])], [ast.Call(callee, [rest], added)]
    return rebuilt(old, partial(hole, is_new=False)), rebuilt(new, hole)
