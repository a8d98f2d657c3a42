"""Doubt: a flaw that a linter would see, which the patch brings in or steers round."""

import ast
import builtins
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.change import Change
from metafix.evidence.doubts.study import Study
from metafix.source.definitions import Function, enclosing, is_python, parse
from metafix.source.syntax import undefined_names

_MISSING = frozenset({"NameError", "AttributeError"})
_BUILT_IN = frozenset(name for name, each in vars(builtins).items() if callable(each))


class Flaw(NamedTuple):
    home: str  # the definition around it
    text: str
    is_fatal: bool = False


def flawed(study: Study) -> Iterator[Doubt]:
    for change in study.changes:
        if not is_python(change.old.text):
            continue
        was, now = _flaws(change.old.text), _flaws(change.new.text)
        for flaw in now.keys() - was.keys():
            if flaw.is_fatal:
                yield Doubt("reach", f"With it, {flaw.text} at {change.path}:{now[flaw]}.")
        if not study.origin.is_trusted and study.is_thin:
            # An unused name is common in sound code, but may be the one that a missing name stood for.
            is_missing = any(o.error and _MISSING.intersection(o.error.classes) for o in study.targets)
            ran = _definitions_run(study, change)
            for flaw in [f for f in now if f in was and f.home in ran and (f.is_fatal or is_missing)][:1]:
                text = f"At {change.path}:{now[flaw]} {flaw.text}, so it may only steer round the fault."
                yield Doubt("disables", text)


def mends_a_flaw(change: Change) -> bool:
    return is_python(change.old.text) and any(
        flaw.is_fatal for flaw in _flaws(change.old.text).keys() - _flaws(change.new.text).keys()
    )


def _definitions_run(study: Study, change: Change) -> set[str]:
    lines = {line for o in study.targets if o.trace for line in o.trace.lines.get(change.path, ())}
    return {home.name for line in lines if (home := enclosing(change.old.text, line)) and home.name}


@lru_cache(maxsize=32)
def _flaws(text: str) -> dict[Flaw, int]:
    """With the line of each."""
    found = ((enclosing(text, line), line, what, is_fatal) for line, what, is_fatal in _findings(text))
    return {Flaw(home.name if home else "", what, is_fatal): line for home, line, what, is_fatal in found}


def _findings(text: str) -> Iterator[tuple[int, str, bool]]:
    for line, name in undefined_names(text):
        yield line, f"nothing defines `{name}`", True
    tree = parse(text)
    nodes = list(ast.walk(tree))
    fields = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    variables = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    variables.update(node.arg for node in nodes if isinstance(node, ast.arg))
    functions = {*_BUILT_IN, *(node.name for node in tree.body if isinstance(node, Function))} - variables
    for node in nodes:
        match node:
            case ast.Compare(ast.Name(name)) if name in functions:
                yield node.lineno, f"the function `{name}` is compared, not called", True
            case ast.Expr(ast.Compare() | ast.Tuple() | ast.Name()):
                yield node.lineno, "a statement does nothing", True
            case ast.Attribute(ast.Name("self"), name, ast.Store()) if name not in fields:
                yield node.lineno, f"nothing uses `self.{name}`", False
            case ast.FunctionDef():
                yield from ((line, f"nothing uses `{name}`", False) for name, line in _unused(node).items())


def _unused(function: Function) -> dict[str, int]:
    bound, read = {}, {"self", "cls"}
    for node in (node for part in (function.args, *function.body) for node in ast.walk(part)):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                bound[name] = node.lineno
            case ast.Name(name):
                read.add(name)
    return {name: line for name, line in bound.items() if name not in read and not name.startswith("_")}
