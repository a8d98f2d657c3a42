"""Which statements of the project must run again for an edit to take effect in modules already imported.

It goes by names, so it can be fooled. The price is a lost candidate or a wasted verdict, never a wrong one.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeGuard

from metafix.sandbox.worker.screen import HOLE, METHOD_HOLE
from metafix.search.document import Document
from metafix.search.edit import Unit
from metafix.source.definitions import Function

_MUTATORS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"})


class Names(NamedTuple):
    """How one statement of a module uses names."""

    bound: frozenset[str]  # or mutated, on import
    read: frozenset[str]  # on import
    mentioned: frozenset[str]  # on import, or when its functions are called
    mutated: frozenset[str]  # likewise
    foreign: frozenset[str]  # what it may take from another module on import
    calls: bool  # on import


def replay_plan(
    units: Sequence[Unit], texts: Mapping[str, str], document_of: Callable[[str], Document]
) -> dict[str, list[str]]:
    """By file, the statements to run again. Each unit is a numbered hole in them."""
    home = units[0].document
    stale = {home.path: _stale(home, {unit.top for unit in units})}
    exported: set[str] = set()
    while fresh := {name for nodes in stale.values() for n in nodes for name in _names(n).bound} - exported:
        exported |= fresh
        for path, text in texts.items():
            if path != home.path and ("import *" in text or any(name in text for name in fresh)):
                try:
                    document = document_of(path)
                except SyntaxError:
                    continue
                takers = {node for node in document.tree.body if _names(node).foreign & {"*", *exported}}
                stale[path] = _stale(document, takers)
    return {
        path: [_with_holes(document_of(path), node, units) for node in sorted(nodes, key=lambda n: n.lineno)]
        for path, nodes in stale.items()
        if nodes
    }


def _stale(document: Document, changed: Iterable[ast.stmt]) -> set[ast.stmt]:
    stale, tainted = set(changed), set(changed)
    while True:
        rebound = {name for node in stale for name in _names(node).bound}
        # What tainted code fills in, such as a cache, must start empty again.
        rebound |= {name for node in tainted for name in _names(node).mutated}
        different = rebound | {name for node in tainted for name in _names(node).bound}
        sizes = len(stale), len(tainted)
        for node in document.tree.body:
            names = _names(node)
            if names.mentioned & different:
                tainted.add(node)
            if (names.read | names.bound) & rebound or (names.calls and node in tainted):
                stale.add(node)
        if sizes == (len(stale), len(tainted)):
            return stale


@lru_cache(maxsize=1 << 13)
def _names(statement: ast.stmt) -> Names:
    eager, everything = list(_on_import(statement)), list(ast.walk(statement))
    aliases = [node for node in eager if isinstance(node, ast.alias)]
    if isinstance(statement, ast.ClassDef):
        bound = {statement.name}
    else:
        bound = {n.id for n in eager if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        bound |= {node.name for node in eager if isinstance(node, Function | ast.ClassDef)}
        bound |= {alias.asname or alias.name for alias in aliases} - {"*"} | _mutated(eager)
    return Names(
        bound=frozenset(bound),
        read=frozenset(node.id for node in eager if isinstance(node, ast.Name)),
        mentioned=frozenset(node.id for node in everything if isinstance(node, ast.Name)),
        mutated=frozenset(_mutated(everything)),
        foreign=frozenset(
            [*(n.attr for n in eager if isinstance(n, ast.Attribute)), *(a.name for a in aliases)]
        ),
        calls=any(isinstance(node, ast.Call) or getattr(node, "decorator_list", None) for node in eager),
    )


def _on_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    skipped = node.body if isinstance(node, Function) else []
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from _on_import(child)


def _mutated(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        match node:
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.Attribute(
                ast.Name(name), ctx=ast.Store()
            ):
                names.add(name)
            case ast.Call(ast.Attribute(ast.Name(name), method)) if method in _MUTATORS:
                names.add(name)
            case ast.Global(declared):
                names.update(declared)
    return names


def _is_plain_method(node: ast.stmt) -> TypeGuard[Function]:
    plain = ("staticmethod", "classmethod")
    return isinstance(node, Function) and all(ast.unparse(part) in plain for part in node.decorator_list)


def _with_holes(document: Document, statement: ast.stmt, units: Sequence[Unit]) -> str:
    inside = [(index, unit.node) for index, unit in enumerate(units) if unit.top is statement]
    methods = [
        (index, node.name) for index, node in inside if node is not statement and _is_plain_method(node)
    ]
    if isinstance(statement, ast.ClassDef) and inside and len(methods) == len(inside):
        # A class can take far longer to compile than all the edits of its method take to screen.
        return "".join(METHOD_HOLE.format(statement.name, name, index) + "\n" for index, name in methods)
    start, end = document.line_span(statement)
    pieces = []
    for index, unit in sorted(enumerate(units), key=lambda entry: entry[1].node.lineno):
        if unit.top is statement:
            pieces += [
                document.text[start : unit.start],
                document.indent(unit.node),
                HOLE.format(index),
                "\n",
            ]
            start = unit.end
    return "".join(pieces) + document.text[start:end]
