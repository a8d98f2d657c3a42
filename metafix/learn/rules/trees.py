"""Small questions about syntax trees."""

import ast
import builtins
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from metafix.source.definitions import Function, Import, bound_name
from metafix.source.document import single_imports
from metafix.source.syntax import unparse

Tree = TypeVar("Tree", bound=ast.AST)
BUILT_IN_NAMES = frozenset(vars(builtins))
_SPELLING = frozenset({"ctx", "kind", "type_comment"})


def fields(node: ast.AST) -> Iterator[tuple[str, Any]]:
    return ((name, value) for name, value in ast.iter_fields(node) if name not in _SPELLING)


def shape(node: Any) -> Any:
    """Equal for the same code, wherever it stands and whether it is read or assigned."""
    if isinstance(node, ast.AST):
        return type(node), *(shape(value) for _, value in fields(node))
    return tuple(map(shape, node)) if isinstance(node, list) else repr(node)


def walk(*nodes: ast.AST) -> Iterator[ast.AST]:
    """In the order of the fields, each node before its parts."""
    for node in nodes:
        yield node
        yield from walk(*ast.iter_child_nodes(node))


def rebuilt(node: Any, replacement: Callable[[ast.AST], ast.AST | None]) -> Any:
    """A copy of a node or a list, with the outermost nodes that have a replacement replaced."""
    if isinstance(node, list):
        return [rebuilt(each, replacement) for each in node]
    if not isinstance(node, ast.AST):
        return node
    if found := replacement(node):
        return found
    parts = {name: rebuilt(value, replacement) for name, value in ast.iter_fields(node)}
    twin = copy.copy(node)  # a constructor would refuse the fields of a newer Python
    vars(twin).update(parts)
    return twin


def substituted(node: Tree, values: Mapping[str, ast.expr]) -> Tree:
    def value(part: ast.AST) -> ast.AST | None:
        return rebuilt(values.get(part.id), lambda _: None) if isinstance(part, ast.Name) else None

    return cast(Tree, rebuilt(node, value))


def code_of(nodes: list[ast.AST]) -> str:
    return "\n".join(unparse(ast.fix_missing_locations(node)) for node in nodes)


def names(*nodes: ast.AST) -> set[str]:
    return {node.id for node in walk(*nodes) if isinstance(node, ast.Name)}


def bound_names(*nodes: ast.AST) -> set[str]:
    found = set()
    for node in walk(*nodes):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
                found.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                found.add(name)
    return found


def imports_by_name(*nodes: ast.AST) -> dict[str, str]:
    return {
        bound_name(alias): line
        for node in nodes
        if isinstance(node, Import)
        for alias, line in zip(node.names, single_imports(node), strict=True)
    }


def module_names(module: ast.Module) -> set[str]:
    """What the module defines itself."""
    return set().union(
        *(
            {node.name} if isinstance(node, Function | ast.ClassDef) else bound_names(node)
            for node in module.body
        )
    )
