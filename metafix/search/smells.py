"""Signs that an edit only cancels a mistake or disables code, leaving something that nobody would write."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from metafix.search.edit import Edit, parse_unit
from metafix.search.site import callee, literal
from metafix.source.definitions import Function
from metafix.source.syntax import unparse

SMELL_COST = 2.5
DELETION_COST = 2.0  # deleting code is the commonest way to pass tests wrongly
_IDEMPOTENT = ("sorted", "set", "abs")


def added_smell(edit: Edit) -> float:
    """A cost for what the edit makes worse; a smaller discount for what it clears up."""
    pairs = [(unit.document.line_source(unit.node), new) for unit, new in edit.sources().items()]
    change = sum(_smell(new) - _smell(old) for old, new in pairs)
    is_deletion = sum(_decisions(new) - _decisions(old) for old, new in pairs) < 0
    return (SMELL_COST * change if change > 0 else max(change, -0.5)) + DELETION_COST * is_deletion


@lru_cache(maxsize=256)
def _decisions(source: str) -> int:
    """Statements, and the terms of conditions."""
    nodes = ast.walk(parse_unit(source))
    return sum(len(n.values) - 1 if isinstance(n, ast.BoolOp) else isinstance(n, ast.stmt) for n in nodes)


@lru_cache(maxsize=256)
def _smell(source: str) -> int:
    return sum(sum(_signs(node)) for node in ast.walk(parse_unit(source)))


def _signs(node: ast.AST) -> Iterator[int]:
    match node:
        case ast.BinOp(left, operator, right):
            yield _same([left, right]) and not isinstance(operator, ast.Mult)
            yield literal(right) == (0 if isinstance(operator, ast.Add | ast.Sub) else 1)
            yield isinstance(operator, ast.Mult) and 0 in (literal(left), literal(right))
        case ast.Compare(left, _, [right]):
            yield _same([left, right]) or ... not in (literal(left), literal(right))
            yield (
                callee(left) == "len"
                and literal(right) in (0, -1)
                and isinstance(node.ops[0], ast.Lt | ast.GtE)
            )
            # `x - 1 == -1`
            yield isinstance(getattr(left, "op", None), ast.Add | ast.Sub) and ... not in (
                literal(getattr(left, "right", None)),
                literal(right),
            )
        case ast.BoolOp(_, parts) | ast.Set(parts):
            yield _same(parts)
        case ast.Tuple(parts) | ast.List(parts):
            yield len(parts) > 2 and _same(parts)
        case ast.Call(_, arguments):
            yield callee(node) == "range" and len(arguments) == 2 and literal(arguments[0]) == 0
            yield callee(node) in ("min", "max") and _same(arguments)
            inner = (part for argument in arguments for part in ast.walk(argument))
            yield callee(node) in _IDEMPOTENT and any(callee(part) == callee(node) for part in inner)
        case ast.Assign([target], value):
            yield unparse(target) == unparse(value)
        case ast.If(test) | ast.IfExp(test):
            yield isinstance(test, ast.Constant)
            yield isinstance(node, ast.IfExp) and _same([node.body, node.orelse])
        case ast.For(ast.Name(name), body=body):
            loops = (
                inner for statement in body for inner in ast.walk(statement) if isinstance(inner, ast.For)
            )
            yield any(getattr(inner.target, "id", "") == name for inner in loops)
    if isinstance(node, Function | ast.Lambda) or hasattr(node, "generators"):
        yield len(_unread(node))
    for block in (getattr(node, field, None) for field in ("body", "orelse")):
        for one, _ in pairwise(block) if isinstance(block, list) else ():
            yield isinstance(one, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _same(parts: list[ast.expr]) -> bool:
    return len(set(map(ast.dump, parts))) < len(parts)


def _unread(scope: ast.AST) -> set[str]:
    parts = list(ast.walk(scope))
    names = [part for part in parts if isinstance(part, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {part.arg for part in parts if isinstance(part, ast.arg)}
    return bound - {name.id for name in names if isinstance(name.ctx, ast.Load)}
