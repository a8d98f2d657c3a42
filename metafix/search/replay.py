"""Which statements of the project must run again for an edit to take effect in modules already imported.

It goes by names, so it can be fooled. The price is a lost candidate or a wasted verdict, never a wrong one.
"""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from metafix.search.queue import Texts, Unit
from metafix.source.definitions import Definition, Function, header_end, names_read
from metafix.source.document import Document, splice
from metafix.source.index import bindings
from metafix.worker.messages import PlanHole, ReplayPlan
from metafix.worker.patching import HOLE

_MUTATORS = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear")


class _Names:
    """How one statement of a module uses names."""

    def __init__(self, mentioned: set[str]) -> None:
        self.mentioned = mentioned  # on import, or when its functions are called
        self.bound: set[str] = set()  # or mutated, on import
        self.read: set[str] = set()  # on import
        self.called: set[str] = set()  # on import, or handed to what is called
        self.imported: set[str] = set()  # by their names in the other module
        self.foreign: set[str] = set()  # what it may take from another module on import


def replay_plan(units: Sequence[Unit], texts: Texts, document_of: Callable[[str], Document]) -> ReplayPlan:
    """Return the plan that `worker/patching.py` follows. Each unit is a numbered hole in it."""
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
    holes = {number: unit for number, unit in enumerate(units) if unit.top in remade}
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
    """Return what must run again, and what may behave differently. `kept` do so without running again."""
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
def _names(statement: ast.stmt) -> _Names:
    names = _Names(mentioned={node.id for node in ast.walk(statement) if isinstance(node, ast.Name)})
    match statement:
        case ast.If(ast.Compare(ast.Name("__name__"))):
            return names
    names.bound.update(bindings(ast.Module([statement], [])).keys() - {"*"})
    pending: list[ast.AST] = [statement]
    for node in pending:
        unrun = node.body if isinstance(node, Function) else []
        pending += (child for child in ast.iter_child_nodes(node) if child not in unrun)
        for call in [node] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ()):
            names.called.update(names_read(call))
        match node:
            case ast.Name(name):
                names.read.add(name)
            case ast.alias(name):
                names.imported.add(name)
                names.foreign.add(name)
            case ast.Attribute(_, name):
                names.foreign.add(name)
        if not isinstance(statement, ast.ClassDef):
            names.bound.update(_mutated(node))
    return names


def _mutated(node: ast.AST) -> list[str]:
    match node:
        case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.Attribute(ast.Name(name), _, ast.Store()):
            return [name]
        case ast.Call(ast.Attribute(ast.Name(name), method)) if method in _MUTATORS:
            return [name]
    return []


def _with_holes(document: Document, statement: ast.stmt, holes: Mapping[int, Unit]) -> str:
    splices = [
        (unit.start, unit.end, f"{document.indent(unit.node)}{HOLE.format(number)}\n")
        for number, unit in holes.items()
        if unit.top is statement
    ]
    return splice(document.text, splices, document.line_span(statement)).removesuffix("\n") + "\n"
