"""Whether code has the form of a pattern, and what then stands in the holes."""

import ast
from typing import Any

from metafix.learn.rules.pattern import hole_name
from metafix.learn.rules.trees import fields, shape

ARGUMENTS = "..."  # as a call's only argument, it stands for all of them
Bindings = dict[str, list[ast.AST]]


def match(pattern: list[ast.AST], code: list[ast.AST]) -> Bindings | None:
    bindings: Bindings = {}
    return bindings if _each_fits(pattern, code, bindings) else None


def is_ellipsis(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


def _each_fits(patterns: list[Any], nodes: list[Any], bindings: Bindings) -> bool:
    return len(patterns) == len(nodes) and all(
        _fits(pattern, node, bindings) for pattern, node in zip(patterns, nodes, strict=True)
    )


def _fits(pattern: Any, node: Any, bindings: Bindings) -> bool:
    if name := hole_name(pattern):
        wanted = ast.stmt if isinstance(pattern, ast.stmt) else ast.expr
        is_whole = isinstance(node, wanted) and not isinstance(node, ast.Starred)
        return is_whole and _bind(name, [node], bindings)
    if type(pattern) is not type(node):
        return False
    match pattern:
        case [ast.Expr() as only] if name := hole_name(only):
            return bool(node) and _bind(name, node, bindings)
        case list():
            return _each_fits(pattern, node, bindings)
        case ast.Call(callee, [only], []) if is_ellipsis(only):
            return _fits(callee, node.func, bindings) and _bind(
                ARGUMENTS, node.args + node.keywords, bindings
            )
        case ast.AST():
            return all(_fits(value, getattr(node, field), bindings) for field, value in fields(pattern))
    return bool(pattern == node)


def _bind(name: str, nodes: list[ast.AST], bindings: Bindings) -> bool:
    earlier = bindings.setdefault(name, nodes)
    return earlier is nodes or bool(shape(earlier) == shape(nodes))
