"""Which statements of the project must run again for an edit to take effect in modules already imported.

It goes by names, so it can be fooled. The price is a lost candidate or a wasted verdict, never a wrong one.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from metafix.search.edit import Unit
from metafix.source.definitions import Definition, Function, header_end, names_read
from metafix.source.document import Document
from metafix.worker.jobs import PlanHole, ReplayPlan
from metafix.worker.patching import HOLE

_MUTATORS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"})


class Names(NamedTuple):
    """How one statement of a module uses names."""

    bound: frozenset[str]  # or mutated, on import
    read: frozenset[str]  # on import
    mentioned: frozenset[str]  # on import, or when its functions are called
    called: frozenset[str]  # on import, or handed to what is called
    imported: frozenset[str]  # by their names in the other module
    foreign: frozenset[str]  # what it may take from another module on import


def replay_plan(
    units: Sequence[Unit], texts: Mapping[str, str], document_of: Callable[[str], Document]
) -> ReplayPlan:
    """For `worker/patching.py`. Each unit is a numbered hole."""
    home = units[0].document
    # A function takes its new code in place, unless its class must be made again anyway.
    remade = {unit.top for unit in units if not isinstance(unit.node, Function)}
    swapped = {unit.top for unit in units} - remade
    stale = {}
    stale[home.path], tainted = _stale(home, remade, swapped)
    different, exported = _bound(tainted), set[str]()
    fresh = different
    while fresh:
        exported |= _bound(node for nodes in stale.values() for node in nodes)
        for path, text in texts.items():
            if path != home.path and ("import *" in text or any(name in text for name in fresh)):
                with suppress(SyntaxError):
                    stale[path] = _stale_abroad(document_of(path), exported, different)
        fresh = _bound(node for nodes in stale.values() for node in nodes) - exported
    holes = [unit if unit.top in remade else None for unit in units]
    return ReplayPlan(
        home.path,
        [_hole(unit, unit.top in swapped) for unit in units],
        {
            path: [_with_holes(document_of(path), n, holes) for n in sorted(nodes, key=lambda n: n.lineno)]
            for path, nodes in stale.items()
            if nodes
        },
    )


def _hole(unit: Unit, is_swapped: bool) -> PlanHole:
    node, document = unit.node, unit.document
    source = document.line_source(node)
    if not is_swapped or not isinstance(node, Function):
        return PlanHole(source)
    line = Definition("", node).first_line
    owner = unit.top.name if isinstance(unit.top, ast.ClassDef) else ""
    return PlanHole(
        source, node.name, line, owner, "".join(document.lines[line - 1 : header_end(document.lines, node)])
    )


def _stale_abroad(document: Document, rebound: set[str], different: set[str]) -> set[ast.stmt]:
    body = document.tree.body
    takers = {node for node in body if rebound and _names(node).foreign & {"*", *rebound}}
    takers |= {node for node in body if _names(node).foreign & _names(node).called & different}
    return _stale(document, takers, {node for node in body if _names(node).imported & different} - takers)[0]


def _stale(
    document: Document, changed: set[ast.stmt], kept: set[ast.stmt]
) -> tuple[set[ast.stmt], set[ast.stmt]]:
    """What must run again, and what may behave differently. The `kept` do that without running again."""
    stale, tainted = set(changed), changed | kept
    while tainted:
        rebound, different, sizes = _bound(stale), _bound(tainted), (len(stale), len(tainted))
        for node in document.tree.body:
            names = _names(node)
            if node not in kept and ((names.read | names.bound) & rebound or names.called & different):
                stale.add(node)
            if names.mentioned & different or node in stale:
                tainted.add(node)
        if sizes == (len(stale), len(tainted)):
            break
    return stale, tainted


def _bound(nodes: Iterable[ast.stmt]) -> set[str]:
    return {name for node in nodes for name in _names(node).bound}


@lru_cache(maxsize=1 << 13)
def _names(statement: ast.stmt) -> Names:
    eager = list(_on_import(statement))
    aliases = [node for node in eager if isinstance(node, ast.alias)]
    if isinstance(statement, ast.ClassDef):
        bound = {statement.name}
    else:
        bound = {n.id for n in eager if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        bound |= {node.name for node in eager if isinstance(node, Function | ast.ClassDef)}
        bound |= {alias.asname or alias.name for alias in aliases} - {"*"} | _mutated(eager)
    calls = [node for node in eager if isinstance(node, ast.Call)]
    calls += [decorator for node in eager for decorator in getattr(node, "decorator_list", ())]
    return Names(
        bound=frozenset(bound),
        read=frozenset(node.id for node in eager if isinstance(node, ast.Name)),
        mentioned=frozenset(node.id for node in ast.walk(statement) if isinstance(node, ast.Name)),
        called=frozenset().union(*map(names_read, calls)),
        imported=frozenset(alias.name for alias in aliases),
        foreign=frozenset(
            [*(n.attr for n in eager if isinstance(n, ast.Attribute)), *(a.name for a in aliases)]
        ),
    )


def _on_import(node: ast.AST) -> Iterator[ast.AST]:
    if _is_main_guard(node):
        return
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
    return names


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and getattr(getattr(node.test, "left", None), "id", "") == "__name__"


def _with_holes(document: Document, statement: ast.stmt, holes: Sequence[Unit | None]) -> str:
    start, end = document.line_span(statement)
    pieces = []
    inside = [(unit, index) for index, unit in enumerate(holes) if unit and unit.top is statement]
    for unit, index in sorted(inside, key=lambda entry: entry[0].start):
        pieces += [document.text[start : unit.start], document.indent(unit.node), HOLE.format(index), "\n"]
        start = unit.end
    return "".join(pieces) + document.text[start:end].removesuffix("\n") + "\n"
