"""The smallest edits that lead from one syntax tree to another."""

import ast
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from metafix.learn.rules.trees import bound_names, fields, names, shape, substituted, walk


class Edit(NamedTuple):
    """Of one expression, or of a run of statements."""

    old: list[ast.AST]
    new: list[ast.AST]
    parts: Sequence["Edit"] = ()  # the same change in pieces, where it has several


def in_block(old: list[ast.stmt], new: list[ast.stmt], known: set[str]) -> Iterator[Edit]:
    """`known` are the variables that the old code has."""
    opcodes = SequenceMatcher(None, shape(old), shape(new), autojunk=False).get_opcodes()
    hunks = [(i, j, k, m) for tag, i, j, k, m in opcodes if tag != "equal"]
    if len(hunks) > 1 and any(_assigned(new[k:m]) - known for _, _, k, m in hunks):
        hunks = [(hunks[0][0], hunks[-1][1], hunks[0][2], hunks[-1][3])]  # a new variable ties them together
    for i, j, k, m in hunks:
        yield from _in_hunk(old[i:j], new[k:m], (old[j : j + 1], old[max(i - 1, 0) : i]), known)


def _in_hunk(
    old: list[ast.stmt], new: list[ast.stmt], around: tuple[list[ast.stmt], list[ast.stmt]], known: set[str]
) -> Iterator[Edit]:
    following, preceding = around
    is_separable = not _assigned(new) - known
    if not old:
        yield from _inserted(new, following, preceding)
    elif is_separable and _are_alike(old, new):
        for pair in zip(old, new, strict=True):
            yield from _between(*pair, known)
    elif is_separable and len(old) < len(new) and _are_alike(old, new[-len(old) :]):
        yield from _inserted(new[: -len(old)], old[:1], preceding)
        yield from _in_hunk(old, new[-len(old) :], around, known)
    elif new:
        yield Edit([*old], [*new])


def _inserted(new: list[ast.stmt], following: list[ast.stmt], preceding: list[ast.stmt]) -> Iterator[Edit]:
    match new:
        case [ast.Assign([ast.Name(name) as variable], _), *_] if all(_updates(line, name) for line in new):
            # Mending a variable is the same idea as mending a value where it is used.
            value: ast.expr = variable
            for line in new:
                assert isinstance(line, ast.Assign)
                value = substituted(line.value, {name: value})
            yield Edit([variable], [value])
        case _ if following:
            yield Edit([*following], [*new, *following])
        case _ if preceding:
            yield Edit([*preceding], [*preceding, *new])


def _between(old: ast.AST, new: ast.AST, known: set[str]) -> list[Edit]:
    if shape(old) == shape(new):
        return []
    whole = Edit([old], [new])
    if type(old) is not type(new) or any(shape(part) == shape(old) for part in walk(new)):
        return [whole]
    if isinstance(old, ast.BoolOp) and isinstance(new, ast.BoolOp) and (term := _added_term(old, new)):
        return [term]
    if (pairs := _differing_parts(old, new)) is None:
        return [whole]
    values = [edit for a, b in pairs if isinstance(a, ast.AST) for edit in _between(a, b, known)]
    blocks = [edit for a, b in pairs if isinstance(a, list) for edit in in_block(a, b, known)]
    if len(values) > 1 or (values and isinstance(old, ast.BinOp) and _borrows(values[0], old)):
        return [*blocks, whole._replace(parts=values if len(values) > 1 else ())]
    return blocks + values


def _borrows(edit: Edit, operation: ast.BinOp) -> bool:
    """Whether one operand now uses the other, as in `(n + size - 1) // size`."""
    gained = {shape(part) for part in walk(*edit.new)} - {shape(part) for part in walk(*edit.old)}
    return not gained.isdisjoint([shape(operation.left), shape(operation.right)])


def _differing_parts(old: ast.AST, new: ast.AST) -> list[tuple[Any, Any]] | None:
    """Pairs of expressions or of blocks; None if the two nodes differ in more than those."""
    pairs: list[tuple[Any, Any]] = []
    for field, ours in fields(old):
        theirs = getattr(new, field)
        if shape(ours) == shape(theirs):
            continue
        if isinstance(ours, list) and ours and theirs and isinstance(ours[0], ast.stmt):
            pairs.append((ours, theirs))
            continue
        ours, theirs = (ours, theirs) if isinstance(ours, list) else ([ours], [theirs])
        if len(ours) != len(theirs):
            return None
        for a, b in zip(ours, theirs, strict=True):
            if shape(a) == shape(b):
                continue
            if field == "format_spec":
                return None
            if isinstance(a, ast.expr) and isinstance(b, ast.expr) and not _is_piece(a, b, old):
                pairs.append((a, b))
            elif isinstance(a, ast.AST) and type(a) is type(b) and (inner := _differing_parts(a, b)):
                pairs += inner
            else:
                return None
    return pairs


def _is_piece(old: ast.expr, new: ast.expr, parent: ast.AST) -> bool:
    """Whether it means nothing without its parent: a slice, a number, a part of an f-string."""
    is_number = isinstance(old, ast.Constant) and not isinstance(old.value, str | bytes)
    return (
        isinstance(old, ast.Slice)
        or isinstance(new, ast.Slice)
        or is_number
        or isinstance(parent, ast.JoinedStr)
    )


def _added_term(old: ast.BoolOp, new: ast.BoolOp) -> Edit | None:
    for at in range(len(new.values)) if type(old.op) is type(new.op) else ():
        if shape(new.values[:at] + new.values[at + 1 :]) == shape(old.values):
            start = max(at - 1, 0)
            return Edit([old.values[start]], [ast.BoolOp(new.op, new.values[start : start + 2])])
    return None


def _assigned(statements: list[ast.stmt]) -> set[str]:
    return bound_names(
        *(name for line in statements if isinstance(line, ast.Assign) for name in line.targets)
    )


def _updates(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.Assign([ast.Name(target)], value):
            return target == name and name in names(value)
    return False


def _are_alike(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    return list(map(type, old)) == list(map(type, new))
